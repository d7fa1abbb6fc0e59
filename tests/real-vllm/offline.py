"""Runs the Python of docs/offline.md as it stands, but on the sleeping worker and a free port.

Usage: offline.py MODEL_FOLDER PORT CLIENT_FILE
"""

import json
import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path

import vllm

if __name__ == "__main__":
    folder, port, client_file = sys.argv[1:]
    recipe = Path("docs/offline.md").read_text().split("```python\n")[1].split("```")[0]
    vllm.LLM = partial(vllm.LLM, worker_cls="sleeping.Worker", load_format="dummy", enforce_eager=True)
    prompts = [" ".join(f"w{word}" for word in range(3, 10 + index)) for index in range(50)]
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print(recipe.replace("8000", port), file=script, flush=True)
        outputs = runpy.run_path(script.name, {"model": folder, "prompts": prompts})["outputs"]
    with open(client_file, "w") as file:
        for it in outputs:
            print(json.dumps({"input": len(it.prompt_token_ids), "output": len(it.outputs[0].token_ids)}), file=file)
