"""What the MCP tests share: waiting for another process, and the published git server on a new repository."""

import asyncio
import os
import subprocess

import pytest


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


class Git:
    def __init__(self, folder):
        program = os.environ.get("CALLWARDEN_MCP_GIT") or pytest.skip("set CALLWARDEN_MCP_GIT to mcp-server-git's path")
        self.path = str(folder / "repository")
        self.server = [program, "--repository", self.path]
        os.mkdir(self.path)
        self.run("init")
        self.run("config", "user.name", "Test")
        self.run("config", "user.email", "test@example.com")
        self.run("commit", "--allow-empty", "-m", "First")
        (folder / "repository" / "note.txt").write_text("Bonjour\n")

    def run(self, *words):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            ["git", *words], cwd=self.path, env=env, check=True, capture_output=True, text=True
        ).stdout

    def subjects(self):
        return self.run("log", "--format=%s").splitlines()
