"""How each folder of programs is installed and linted. Commands run in that folder."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

CLIENTS_DIR = Path(__file__).resolve().parent.parent
TARGET_DIR = CLIENTS_DIR.parent.parent / "target"
WORK_DIR = TARGET_DIR / "clients"


@dataclass(frozen=True)
class Toolchain:
    name: str
    install: str
    lint: str | None = None
    debian_packages: tuple[str, ...] = ()

    @property
    def folder(self):
        """Only our own programs, which are what gets linted, have a folder."""
        return self.name if self.lint else "."


PYTHON = Toolchain(
    "python",
    install='python3 -m venv "$WORK/venv" && "$WORK/venv/bin/pip" install -qr requirements.txt',
    lint="ruff check --no-cache .. && ruff format --no-cache --diff ..",
)
NODE = Toolchain("node", install="npm ci --no-audit --no-fund", lint="npx eslint")
GO = Toolchain(
    "go",
    install='go build -buildvcs=false -o "$WORK/bin/" . tool',
    lint='go vet . && test -z "$(gofmt -d . | tee /dev/stderr)"',
)
JAVA = Toolchain(
    "java",
    install="mvn -B -q compile dependency:build-classpath",
    lint="mvn -B -ntp checkstyle:check",
)
PHP = Toolchain(
    "php",
    install="php --ri redis",
    lint="phpcs --standard=PSR12 .",
    debian_packages=(
        "php-cli",
        "php-codesniffer",
        "php-redis",
        "php-symfony-event-dispatcher",
        "php-symfony-messenger",
        "php-symfony-redis-messenger",
    ),
)
REDIS = Toolchain(
    "redis",
    install='redis-cli --version | grep " 8\\.8\\." '
    '|| micromamba create -qy -p "$WORK/redis" -c conda-forge redis-server=8.8',
)


def environment():
    """The caller's environment, with what we install and Redis's own tools first on PATH."""
    folders = [WORK_DIR / "bin", WORK_DIR / "venv/bin"]
    if server := os.environ.get("REDIS_SERVER"):
        folders.append(Path(server).absolute().parent)
    path = os.pathsep.join(map(str, [*folders, WORK_DIR / "redis/bin", os.environ["PATH"]]))
    return os.environ | {"PATH": path, "WORK": str(WORK_DIR), "PYTHONUNBUFFERED": "1"}


def shell(command, folder, log):
    subprocess.run(
        command,
        shell=True,
        check=True,
        cwd=CLIENTS_DIR / folder,
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
    )


def install(toolchain, log):
    if missing := " ".join(p for p in toolchain.debian_packages if not is_installed(p)):
        apt = ("sudo " if os.geteuid() else "") + "env DEBIAN_FRONTEND=noninteractive apt-get -qq"
        shell(f"{apt} update && {apt} install --no-install-recommends {missing}", ".", log)
    shell(toolchain.install, toolchain.folder, log)


def is_installed(package):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout == "installed"
