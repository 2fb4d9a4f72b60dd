"""A real `git http-backend` behind a loopback WebServer, with one repository."""

import base64
import os
import subprocess

from tests.support.web_server import Reply


class GitServer:
    def __init__(self, web, folder):
        self.token = None
        """Once set, every request must give it as the password."""
        self.url = web.url("/git/repo.git")
        self._root = folder
        self.bare = folder / "repo.git"
        self.bare.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=trunk")
        self.git("config", "http.receivepack", "true")
        self.git("config", "receive.fsckObjects", "true")
        web.route("/git/*", self._answer)

    def git(self, *arguments, stdin=b"", check=True, **env):
        who = {f"GIT_{r}_{f}": "t" for r in ("AUTHOR", "COMMITTER") for f in ("NAME", "EMAIL")}
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **who, **env}
        return subprocess.run(
            ["git", *arguments],
            cwd=self.bare,
            env=env,
            input=stdin,
            capture_output=True,
            check=check,
        ).stdout

    def text(self, *arguments):
        return self.git(*arguments).decode().strip()

    def object(self, kind, content):
        """Store anything at all, even what git would refuse, and give its id."""
        options = ("-w", "--literally", "--stdin", "-t", kind)
        return self.git("hash-object", *options, stdin=content).decode().strip()

    def tree(self, entries):
        """From names to text, a dict of the same kind, or a mode and an object's id."""
        rows = []
        for name, entry in sorted(entries.items()):
            if isinstance(entry, dict):
                entry = "40000", self.tree(entry)
            elif isinstance(entry, str):
                entry = "100644", self.object("blob", entry.encode())
            rows.append(f"{entry[0]} {name}\0".encode() + bytes.fromhex(entry[1]))
        return self.object("tree", b"".join(rows))

    def commit(self, entries):
        """Make these the files of `trunk`."""
        parent = self.text("for-each-ref", "--format=%(objectname)", "refs/heads/trunk")
        parents = ("-p", parent) if parent else ()
        sha = self.text("commit-tree", *parents, "-m", "Upstream", self.tree(entries))
        self.git("update-ref", "refs/heads/trunk", sha)
        return sha

    def _answer(self, request):
        pair = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic "))
        if self.token and pair.decode().partition(":")[2] != self.token:
            return Reply(401)
        output = self.git(
            "http-backend",
            stdin=request.body,
            check=False,  # A refusal is in the output, which a web server passes on.
            GIT_PROJECT_ROOT=str(self._root),
            GIT_HTTP_EXPORT_ALL="1",
            GIT_PROTOCOL=request.headers.get("git-protocol", ""),
            REQUEST_METHOD=request.method,
            PATH_INFO=request.path.removeprefix("/git"),
            QUERY_STRING=request.target.partition("?")[2],
            CONTENT_TYPE=request.headers.get("content-type", ""),
        )
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Reply(int(headers.pop("Status", "200")[:3]), body, headers)
