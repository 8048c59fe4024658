"""A browser on the console of a trainer that really runs."""

from edgeids_trainer.console import access
from tests.services.processes import free_port


def start_trainer(trainer, bus, page, *words):
    address = f"127.0.0.1:{free_port()}"
    process = trainer(bus, "--console", address, *words).says("the console is at")
    page.goto(f"http://{address}/")
    page.get_by_label("Token").fill(access.token(process.folder))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_text("Nothing to review").wait_for()
    return process, f"http://{address}"
