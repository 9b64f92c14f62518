"""Images written by the test itself, and Debian's docker-registry on loopback."""

import hashlib
import io
import json
import re
import shutil
import tarfile
from pathlib import Path

from harness import processes
from harness.halter import Json

REGISTRY = Path(__file__).resolve().parents[3] / "build/docker-registry/usr/bin/docker-registry"
APPLETS = "sh cat ls id pwd env echo sleep touch true grep head".split()
# A path and its text; "-> TARGET" is a symlink, and a path that ends in a slash is a folder.
Layer = dict[str, str | bytes]


def base_layer() -> Layer:
    program = shutil.which("busybox")
    assert program, "./dev installs busybox-static"
    return {
        "usr/bin/busybox": Path(program).read_bytes(),
        "bin": "-> usr/bin",
        **{f"usr/bin/{name}": "-> busybox" for name in APPLETS},
        "etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1234:1235::/home/app:/bin/sh\n",
        "etc/release": "base\n",
    }


def pack(layer: Layer) -> bytes:
    """Files and folders are their owner's alone, as parts of real images are."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in layer.items():
            entry = tarfile.TarInfo(path)
            data = content.encode() if isinstance(content, str) else content
            entry.mode = 0o500
            if path.endswith("/"):
                entry.type = tarfile.DIRTYPE
            elif data.startswith(b"-> "):
                entry.type, entry.linkname = tarfile.SYMTYPE, data[3:].decode()
            else:
                entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def write_image(folder: Path, *layers: Layer, **config: object) -> str:
    """Writes an OCI layout with these layers over the base, and returns its reference."""
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def blob(kind: str, data: bytes) -> Json:
        digest = hashlib.sha256(data).hexdigest()
        (folder / "blobs/sha256" / digest).write_bytes(data)
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": f"sha256:{digest}", "size": len(data)}

    blobs = [blob("layer.v1.tar", pack(layer)) for layer in (base_layer(), *layers)]
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in blobs]}
    settings = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "config": blob("config.v1+json", json.dumps(settings).encode()),
        "layers": blobs,
    }
    entry = blob("manifest.v1+json", json.dumps(manifest).encode())
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{folder}"


class Registry:
    def __init__(self, folder: Path) -> None:
        self.log = folder / "registry.log"
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
            "http": {"addr": "127.0.0.1:0"},
        }
        (folder / "registry.yml").write_text(json.dumps(settings))
        with self.log.open("w") as log:
            argv: list[str | Path] = [REGISTRY, "serve", folder / "registry.yml"]
            self.process = processes.spawn(argv, stdout=log, stderr=log)
        self.address = processes.wait_for(
            lambda: re.search(r"listening on ([\d.:]+)", self.log.read_text()), "the registry"
        )[1]

    def push(self, source: str, name: str) -> str:
        target = f"{self.address}/{name}"
        processes.output("skopeo", "copy", "--dest-tls-verify=false", source, f"docker://{target}")
        return target

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
