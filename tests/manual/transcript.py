"""Follows a page as its reader does: saves its files, runs its commands in a terminal, and compares what they print."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass

import pexpect
from pages import Block, Page
from sandbox import Sandbox

LEFT_OUT = "…"
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z"
SECONDS = r" +\d+\.\d s\b"
QUESTION = r"\[y/N\] "
ERASED_PROGRESS = r"[^\n]*\x1b\[2K"


@dataclass
class Step:
    command: str
    shown: str


def steps(block: Block) -> list[Step]:
    """A command starts with `$ `, and goes on after a backslash."""
    parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block.text, flags=re.MULTILINE)
    return [Step(command, shown.strip("\n")) for command, shown in zip(parts[1::2], parts[2::2], strict=True)]


def pattern(shown: str) -> str:
    """`…` stands for any text, and alone on a line for any lines. Times and seconds can differ, and each time is a group."""
    wildcards = {LEFT_OUT: ".*", TIME: f"({TIME})", SECONDS: SECONDS}

    def of_part(part: str) -> str:
        return next((wildcard for kind, wildcard in wildcards.items() if re.fullmatch(kind, part)), re.escape(part))

    def of_line(line: str) -> str:
        if line.strip() == LEFT_OUT:
            return r"(?:.*\n)+?"
        return "".join(map(of_part, re.split(f"({'|'.join(wildcards)})", line))) + r"\n"

    return "".join(map(of_line, shown.split("\n")))


class Reader:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._real_times: dict[str, str] = {}  # by the time that the page shows in its place

    def follow(self, page: Page) -> list[str]:
        """Gives each command that printed something else than the page shows."""
        differences = []
        for block in page.blocks():
            if block.file_name:
                (self.sandbox.home / block.file_name).write_text(block.text)
            elif block.language == "console":
                differences += [f"{page}:{block.line}\n{found}" for step in steps(block) if (found := self._compare(step))]
        return differences

    def _compare(self, step: Step) -> str | None:
        command = re.sub(TIME, lambda shown: self._real_times.get(shown[0], shown[0]), step.command)
        status, printed = self._run(command, answer="y" if "[y/N] y" in step.shown else "n")
        matched = re.fullmatch(pattern(step.shown), printed + "\n")
        if matched:
            self._real_times |= dict(zip(re.findall(TIME, step.shown), matched.groups(), strict=True))
        may_hide_an_error = status != 0 and LEFT_OUT in step.shown
        if matched and not may_hide_an_error:
            return None
        return f"$ {command}\n{printed}\n(exit status {status})"

    def _run(self, command: str, answer: str) -> tuple[int, str]:
        if "policy push" in command:
            time.sleep(1)  # `policy history` gives whole seconds, so a push must not share its second with what came before
        env = {**self.sandbox.env, "NO_COLOR": "1", "TERM": "xterm"}
        terminal = pexpect.spawn("bash", ["-c", command], cwd=self.sandbox.home, env=env, encoding="utf-8", dimensions=(50, 100))
        raw = ""
        while terminal.expect([QUESTION, pexpect.EOF], timeout=120) == 0:
            raw += terminal.before + terminal.after
            terminal.sendline(answer)
        raw += terminal.before
        terminal.close()
        self.sandbox.wait_for_the_functions()
        lines = re.sub(ERASED_PROGRESS, "", raw).split("\n")
        on_screen = [line.rstrip("\r").rpartition("\r")[2].rstrip() for line in lines]
        return terminal.exitstatus, "\n".join(on_screen).strip("\n")
