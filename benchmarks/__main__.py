import os
import sys
import tempfile
from importlib import import_module

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
ALL = (
    "simulation",
    "verification",
    "models",
    "twin",
    "updates",
    "streaming",
    "page",
    "recordings",
    "commands",
    "functions",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        if name not in ALL:
            sys.exit(f"Choose from {', '.join(ALL)}.")
        with tempfile.TemporaryDirectory() as folder:
            os.environ["PMUTWIN_HOME"] = folder  # so that the shipped models are the ones measured
            print(f"\n## {name}\n", flush=True)
            import_module(f"benchmarks.{name}").main(folder)
