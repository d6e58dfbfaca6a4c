"""What the loopback Hub stores: repos as chains of commits, each a whole tree of files."""

import hashlib
from dataclasses import dataclass, field

LFS_SUFFIXES = (".parquet", ".tar", ".wav", ".flac", ".mp3", ".ogg", ".mp4", ".nemo", ".safetensors", ".bin", ".pt")
LFS_FROM_BYTES = 10 << 20


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def git_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def is_lfs(path, size):
    return path.endswith(LFS_SUFFIXES) or size >= LFS_FROM_BYTES


def etag(path, data):
    return sha256(data) if is_lfs(path, len(data)) else git_id(data)


def file_entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data)}
    if not is_lfs(path, len(data)):
        return entry | {"oid": git_id(data)}
    pointer = f"oid sha256:{sha256(data)}\nsize {len(data)}\n".encode()
    return entry | {
        "oid": git_id(pointer),
        "lfs": {"oid": sha256(data), "size": len(data), "pointerSize": len(pointer)},
    }


def folders_of(files):
    return {path[:end] for path in files for end, letter in enumerate(path) if letter == "/"}


def entry(files, path):
    if path in files:
        return file_entry(path, files[path])
    return {"type": "directory", "path": path, "size": 0, "oid": git_id(path.encode())}


@dataclass
class Repo:
    id: str
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)  # by id, oldest first: bytes by path
    refs: dict = field(default_factory=dict)  # branches and tags
    history: dict = field(default_factory=dict)  # by commit: its parent and its title

    def __post_init__(self):
        self.commit({".gitattributes": b"*.parquet filter=lfs diff=lfs merge=lfs -text\n"})

    @property
    def head(self):
        return self.refs["main"]

    @property
    def files(self):
        return self.commits[self.head]

    def resolve(self, revision):
        return revision if revision in self.commits else self.refs.get(revision)

    def commit(self, changes, branch="main", title="Upload files"):
        """`changes` maps a path to its bytes or text, or to None to delete it. Returns the commit's id."""
        parent = self.refs.get(branch) or self.refs.get("main")
        files = self.commits.get(parent, {}) | changes
        commit = git_id(f"{self.id} {len(self.commits)}".encode())
        self.commits[commit] = {
            path: data.encode() if isinstance(data, str) else bytes(data)
            for path, data in sorted(files.items())
            if data is not None
        }
        self.refs[branch], self.history[commit] = commit, (parent, title)
        return commit
