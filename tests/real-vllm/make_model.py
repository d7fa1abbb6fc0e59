"""Writes a model's folder with no weights and a tokenizer of made-up words, so that nothing is downloaded.

Usage: make_model.py FOLDER
"""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = 2000

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    tokenizer = Tokenizer(models.WordLevel({f"w{id}": id for id in range(WORDS)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "unk_token": "w0", "bos_token": "w1", "eos_token": "w2"}
    (folder / "tokenizer_config.json").write_text(json.dumps(special))
    shape = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": WORDS}
    llama = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(llama | shape))
