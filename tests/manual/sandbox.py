"""A shell in which `nodetag` and `aws` reach only a stand-in for AWS, with the company of the guides. `make sandbox` opens it."""

from __future__ import annotations

import functools
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import company
from stacks import Stack, Stacks

from rig.account import ACCOUNT, REGION
from rig.bus import EVENTS
from rig.endpoint import Handler
from rig.events import sweep
from rig.function import environment
from rig.organization import Organization, caller

WELCOME = """\
This shell reaches a stand-in for AWS, with a made-up company of ten accounts. All of it goes when you type `exit`.
Follow docs/guides/getting-started.md."""


class WatchedOrganization(Organization):
    """It tells of each call that would send an event on AWS."""

    def __init__(self, on_event: Callable[[str], None]) -> None:
        super().__init__()
        self.on_event = on_event

    def _record(self, http: Handler, action: str, request: dict[str, Any]) -> None:
        super()._record(http, action, request)
        is_the_functions = self.access_key.startswith("of-") and "X-Amz-Security-Token" not in http.headers
        if action in EVENTS and not is_the_functions:
            self.on_event(caller(http)[0])


class Sandbox:
    """Every account but the caller's has the stack already. In place of each event, the account's function gets a sweep."""

    def __init__(self, folder: Path) -> None:
        self.home = folder / "home"
        self._to_sweep: queue.Queue[str] = queue.Queue()
        self.organization = WatchedOrganization(self._to_sweep.put)
        company.populate(self.organization)

        accounts = [ACCOUNT, *company.MEMBERS]
        functions = {account: self.organization.deploy([os.environ["TAGGER"]], folder, account) for account in accounts}
        self._stack_of = {
            account: Stack(function, on_create=functools.partial(self._to_sweep.put, account)) for account, function in functions.items()
        }
        self.stacks = Stacks(functions[ACCOUNT])
        self.stacks.stacks = {(account, REGION): stack for account, stack in self._stack_of.items()}
        for account in company.MEMBERS:
            self._stack_of[account].deploy()
        threading.Thread(target=self._keep_sweeping, daemon=True).start()

        self._add_release_files()
        self.env = {
            **environment(self.organization),
            **self.stacks.env,
            "AWS_ENDPOINT_URL_S3": self.stacks.url,
            "AWS_PAGER": "",
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(os.environ["NODETAG"]).parent), str(Path(sys.executable).parent), os.environ["PATH"]]),
        }

    def _add_release_files(self) -> None:
        self.home.mkdir()
        shutil.copy(os.environ["PLAIN_TEMPLATE"], self.home / "nodetag-template.yaml")
        (self.home / "nodetag-lambda-x86_64.zip").write_text("never run")

    def _keep_sweeping(self) -> None:
        while True:
            stack = self._stack_of[self._to_sweep.get()]
            try:
                with stack.invoking:
                    if stack.status:
                        stack.function.deliver(sweep())
            finally:
                self._to_sweep.task_done()

    def wait_for_the_functions(self) -> None:
        self._to_sweep.join()

    def close(self) -> None:
        self.wait_for_the_functions()
        self.stacks.close()
        self.organization.close()


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="nodetag-sandbox-") as folder, closing(Sandbox(Path(folder))) as sandbox:
        print(WELCOME, flush=True)
        terminal = {name: os.environ[name] for name in ("TERM", "LANG") if name in os.environ}
        env = {**sandbox.env, **terminal, "PS1": "sandbox$ "}
        subprocess.run(["bash", "--noprofile", "--norc"], cwd=sandbox.home, env=env, check=False)


if __name__ == "__main__":
    main()
