"""The operator: joins the API server to the engine."""
