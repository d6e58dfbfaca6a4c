"""The Hub's HTTP API, as far as huggingface_hub and datasets use it."""

import base64
import json
import re
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import yaml

from support.hub_repos import Repo, entry, etag, file_entry, folders_of, is_lfs, sha256

REPO = r"(?P<name>[^/]+/[^/]+?)"
API = rf"/api/(?P<kind>dataset|model)s/{REPO}"
SITE = rf"(?:/(?P<kind>dataset)s)?/{REPO}"
REVISION = r"(?P<revision>[^/]+)"


@dataclass
class Reply(Exception):
    body: object = b""  # bytes, or else JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


def refusal(status, message, code=None):
    return Reply({"error": message}, status, {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {}))


class Exchange:
    """One request. Each method of `ROUTES` returns a `Reply`, or raises one."""

    def __init__(self, hub, request, headers, body):
        self.hub, self.request, self.headers, self.body = hub, request, headers, body
        self.url = urlsplit(request.path)
        self.query = {key: values[0] for key, values in parse_qs(self.url.query).items()}
        self.origin = f"http://{headers['Host']}"
        self.is_member = request.token in (hub.token, hub.read_token)

    def reply(self):
        try:
            if self.request.token not in (None, self.hub.token, self.hub.read_token, self.hub.stranger_token):
                raise refusal(401, "Invalid credentials in Authorization header")
            for methods, pattern, route in ROUTES:
                if self.request.method in methods.split() and (match := re.fullmatch(pattern, self.url.path)):
                    return route(self, **{key: unquote(value) for key, value in match.groupdict().items() if value})
            raise refusal(404, "No such route")
        except Reply as reply:
            return reply

    def repo(self, kind, name, need="listing"):
        repo = self.hub.repos.get((kind, name))
        status = 403 if self.request.token else 401
        if repo is None or (repo.private and not self.is_member):
            raise refusal(404 if self.request.token else 401, "Repository not found", "RepoNotFound")
        if need == "content" and repo.gated and not self.is_member:
            raise refusal(status, f"Access to {name} is restricted", "GatedRepo")
        if need == "write":
            self.check_writer(name)
        return repo

    def check_writer(self, name):
        if self.request.token != self.hub.token or name.split("/")[0] not in (self.hub.user, self.hub.organization):
            raise refusal(403 if self.request.token else 401, "You don't have the rights to write here")

    def snapshot(self, kind, name, revision, need="listing"):
        repo = self.repo(kind, name, need)
        if not (commit := repo.resolve(revision)):
            raise refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return commit, repo.commits[commit]

    def whoami(self):
        if not self.request.token:
            raise refusal(401, "Invalid username or password.")
        role = "read" if self.request.token == self.hub.read_token else "write"
        orgs = [{"name": self.hub.organization, "roleInOrg": "write"}] if self.is_member else []
        name = self.hub.user if self.is_member else "stranger"
        return Reply({"type": "user", "name": name, "orgs": orgs, "auth": {"accessToken": {"role": role}}})

    def create(self):
        asked = json.loads(self.body)
        kind, name = asked.get("type", "model"), f"{asked['organization'] or self.hub.user}/{asked['name']}"
        self.check_writer(name)
        url = f"{self.hub.url}/{'datasets/' * (kind == 'dataset')}{name}"
        if (kind, name) in self.hub.repos:
            return Reply({"error": "You already created this repo", "url": url}, 409)
        self.hub.repos[kind, name] = Repo(name, private=asked.get("visibility") == "private")
        return Reply({"url": url})

    def auth_check(self, kind, name, write=None):
        self.repo(kind, name, "write" if write else "content")
        return Reply()

    def info(self, kind, name, revision="main"):
        commit, files = self.snapshot(kind, name, revision)
        repo = self.repo(kind, name)
        info = {"id": name, "sha": commit, "private": repo.private, "gated": repo.gated and "manual"}
        if header := re.match(rb"---\r?\n(.*?)\n---", files.get("README.md", b""), re.S):
            info["cardData"] = yaml.safe_load(header[1])
        return Reply(info | {"siblings": [self.sibling(path, data) for path, data in files.items()]})

    def sibling(self, path, data):
        if "blobs" not in self.query:
            return {"rfilename": path}
        file = file_entry(path, data)
        lfs = {"lfs": file["lfs"] | {"sha256": file["lfs"]["oid"]}} if "lfs" in file else {}
        return {"rfilename": path, "size": len(data), "blobId": file["oid"], **lfs}

    def tree(self, kind, name, revision, path=""):
        _, files = self.snapshot(kind, name, revision)
        folders, prefix = folders_of(files), path and f"{path.rstrip('/')}/"
        if prefix and prefix[:-1] not in folders:
            raise refusal(404, f"{path} does not exist", "EntryNotFound")
        paths = [each for each in sorted({*files, *folders}) if each.startswith(prefix)]
        if self.query.get("recursive", "").lower() not in ("true", "1"):
            paths = [each for each in paths if "/" not in each.removeprefix(prefix)]
        return self.page([entry(files, each) for each in paths])

    def log(self, kind, name, revision):
        commit, _ = self.snapshot(kind, name, revision)
        entries, same = [], {"authors": [{"user": self.hub.user}], "date": "2026-01-02T03:04:05.000Z", "message": ""}
        while commit:
            parent, title = self.repo(kind, name).history[commit]
            entries.append({"id": commit, "title": title, **same})
            commit = parent
        return self.page(entries)

    def page(self, entries):
        start = int(self.query.get("cursor", 0))
        end = start + self.hub.page_size
        following = f'<{self.hub.url}{self.url.path}?{urlencode(self.query | {"cursor": end})}>; rel="next"'
        return Reply(entries[start:end], headers={"Link": following} if end < len(entries) else {})

    def paths_info(self, kind, name, revision):
        _, files = self.snapshot(kind, name, revision)
        known = {*files, *folders_of(files)}
        return Reply([entry(files, path) for path in parse_qs(self.body.decode()).get("paths", []) if path in known])

    def resolve(self, name, revision, path, kind="model"):
        commit, files = self.snapshot(kind, name, revision, "content")
        if path not in files:
            missing = refusal(404, "Entry not found", "EntryNotFound")
            missing.headers["X-Repo-Commit"] = commit
            raise missing
        data = files[path]
        headers = {"ETag": f'"{etag(path, data)}"', "X-Repo-Commit": commit, "Accept-Ranges": "bytes"}
        if data and is_lfs(path, len(data)):
            route = f"{self.origin}/api/{kind}s/{name}/xet-read-token/{commit}"
            headers |= {"X-Xet-Hash": sha256(data), "Link": f'<{route}>; rel="xet-auth"'}
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return Reply(data, headers=headers)
        start = int(wanted[1]) if wanted[1] else max(len(data) - int(wanted[2]), 0)
        end = min(int(wanted[2]) + 1, len(data)) if wanted[1] and wanted[2] else len(data)
        if start >= len(data):
            return Reply(b"", 416, {"Content-Range": f"bytes */{len(data)}"})
        return Reply(data[start:end], 206, headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})

    def validate_yaml(self):
        return Reply({})

    def preupload(self, kind, name, revision):
        _, files = self.snapshot(kind, name, revision, "write")
        modes = [
            {
                "path": (path := file["path"]),
                "uploadMode": "lfs" if is_lfs(path, file["size"]) else "regular",
                "shouldIgnore": False,
                "oid": etag(path, files[path]) if path in files else None,
            }
            for file in json.loads(self.body)["files"]
        ]
        return Reply({"files": modes})

    def check_room(self, kind, name):
        self.repo(kind, name, "write")
        if self.hub.is_full:
            raise refusal(403, "Private repository storage limit reached, please upgrade your plan")

    def xet_token(self, kind, name, need):
        self.check_room(kind, name) if need == "write" else self.repo(kind, name, "content")
        url, token, expiry = f"{self.origin}/xet", self.hub.xet_token, int(time.time()) + 3600
        headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": token, "X-Xet-Token-Expiration": expiry}
        return Reply({"casUrl": url, "accessToken": token, "exp": expiry}, headers=headers)

    def lfs_batch(self, name, kind="model"):
        self.check_room(kind, name)
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.hub.lfs:
                each["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{each['oid']}"}}
        return Reply({"objects": objects})

    def lfs_put(self, oid):
        if sha256(self.body) != oid:
            raise refusal(400, "The content does not match its hash")
        self.hub.lfs[oid] = self.body
        return Reply()

    def commit(self, kind, name, revision):
        head, files = self.snapshot(kind, name, revision, "write")
        changes = {}
        for line in map(json.loads, self.body.splitlines()):
            match line["key"], line["value"]:
                case "header", {"parentCommit": parent} if parent != head:
                    raise refusal(412, "A commit has happened since. Please refresh and try again.")
                case "header", header:
                    title = header["summary"]
                case "file", {"path": path, "content": content}:
                    changes[path] = base64.b64decode(content)
                case "lfsFile", {"path": path, "oid": oid} if oid in self.hub.lfs:
                    changes[path] = self.hub.lfs[oid]
                case "deletedFile", {"path": path} if path in files:
                    changes[path] = None
                case "deletedFile", _:
                    raise refusal(404, "A file with this name doesn't exist", "EntryNotFound")
                case key, value:
                    raise refusal(400, f"Cannot commit the {key} {value.get('path')}")
        commit = self.repo(kind, name).commit(changes, revision, title)
        return Reply({"commitOid": commit, "commitUrl": f"{self.hub.url}/{kind}s/{name}/commit/{commit}"})


ROUTES = [
    ("GET", "/api/whoami-v2", Exchange.whoami),
    ("POST", "/api/repos/create", Exchange.create),
    ("POST", "/api/validate-yaml", Exchange.validate_yaml),
    ("GET", rf"{API}(?:/revision/{REVISION})?", Exchange.info),
    ("GET", rf"{API}/auth-check(?P<write>/write)?", Exchange.auth_check),
    ("GET", rf"{API}/tree/{REVISION}(?:/(?P<path>.*))?", Exchange.tree),
    ("GET", rf"{API}/commits/{REVISION}", Exchange.log),
    ("POST", rf"{API}/paths-info/{REVISION}", Exchange.paths_info),
    ("POST", rf"{API}/preupload/{REVISION}", Exchange.preupload),
    ("POST", rf"{API}/commit/{REVISION}", Exchange.commit),
    ("GET", rf"{API}/xet-(?P<need>read|write)-token/[^/]+", Exchange.xet_token),
    ("GET HEAD", rf"{SITE}/resolve/{REVISION}/(?P<path>.+)", Exchange.resolve),
    ("POST", rf"{SITE}\.git/info/lfs/objects/batch", Exchange.lfs_batch),
    ("PUT", r"/lfs/(?P<oid>\w+)", Exchange.lfs_put),
]
