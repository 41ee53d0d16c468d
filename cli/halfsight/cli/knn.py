import typer
app = typer.Typer(help="Classify profiles against others that no server can read.")
