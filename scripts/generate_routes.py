"""Write the table of routes in docs/api.md: `python -m scripts.generate_routes`."""

import re
from pathlib import Path

from itx.api.openapi import route_of
from scripts.procedures import declared_procedures

PAGE = Path(__file__).parent.parent / "docs" / "api.md"


def page() -> str:
    rows = ["| Route | Name | Token | Role | os | Purpose |", "|---|---|---|---|---|---|"]
    for each in sorted(declared_procedures().values(), key=lambda each: each.path):
        route = route_of(each).removeprefix("/v1/projects/{project}")
        purpose = re.split(r"(?<=\.) ", each.summary)[0]
        cells = [
            f"`{each.method} {route}`",
            each.name,
            each.access,
            each.role,
            "✓" * each.scripts,
            purpose,
        ]
        rows.append(f"| {' | '.join(cells)} |")
    before, _, rest = PAGE.read_text().partition("<!-- routes -->\n")
    after = rest[rest.index("<!-- /routes -->") :]
    return "\n".join([f"{before}<!-- routes -->", *rows, after])


if __name__ == "__main__":
    PAGE.write_text(page())
