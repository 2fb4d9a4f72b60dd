"""OpenAPI: a definition of kind `openapi` makes an API's operations callable on `ctx`."""
