from cli_fixtures import forbid_failed_steps, run_cli  # noqa: F401
