#!/usr/bin/env python3
"""Installed as `attn-run`. It becomes the package's native program, and imports as little as it can first."""

import os
import sys
from importlib.util import find_spec

package = find_spec("attn_run")
for folder in (package and package.submodule_search_locations) or []:
    if os.access(program := f"{folder}/attn-run", os.X_OK):
        os.execv(program, ["attn-run", *sys.argv[1:]])
sys.exit(f"attn-run: {sys.executable} finds no package attn_run with the program in it. Install it again.")
