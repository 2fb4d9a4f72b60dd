"""`ctx.files`: tables, documents and charts."""
