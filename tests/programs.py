"""The system programs that tests need. Run as a module, it installs the missing ones if it may."""

import os
import shutil
import subprocess

PACKAGES = {  # program: Debian package
    "Xvfb": "xvfb",
    "bwrap": "bubblewrap",
    "chromium": "chromium",
    "curl": "curl",
    "dash": "dash",
    "git": "git",
    "ksh": "ksh",
    "make": "make",
    "npm": "npm",
    "openssl": "openssl",
    "redis-server": "redis-server",
    "rg": "ripgrep",
    "systemd-analyze": "systemd",
    "zsh": "zsh",
}


def missing(programs=PACKAGES):
    return [program for program in programs if not shutil.which(program)]


def install_line(programs):
    manager = "brew install" if shutil.which("brew") else "sudo apt-get install"
    return f"{manager} {' '.join(PACKAGES[program] for program in programs)}"


def main():
    if not (absent := missing()):
        return
    sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    if shutil.which("apt-get") and (not sudo or shutil.which("sudo")):
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        packages = [PACKAGES[program] for program in absent]
        for step in (["update"], ["install", "-y", "--no-install-recommends", *packages]):
            subprocess.run([*apt, *step], stdout=subprocess.DEVNULL, check=False)
    if absent := missing():
        print(f"Tests that need {', '.join(absent)} will be left out. Run: {install_line(absent)}")


if __name__ == "__main__":
    main()
