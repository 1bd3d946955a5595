"""The `nexus-supervisor` command."""

import sys

import click

from nexus import app, config, paths


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--config", "config_file", metavar="FILE", help="Default: $NEXUS_CONFIG, else ~/.config/nexus/nexus.yml."
)
@click.version_option(package_name="nexus-supervisor")
def main(config_file: str | None) -> None:
    """Run the nexus daemon in the foreground. SIGTERM or Ctrl-C stops it cleanly."""
    try:
        app.serve(config.load(paths.config_file(config_file)), paths.StateFolder())
    except (paths.Fatal, OSError) as error:
        click.echo(f"nexus-supervisor: {error}", err=True)
        sys.exit(error.code if isinstance(error, paths.Fatal) else paths.Exit.FAILED)
