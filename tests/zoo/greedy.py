"""transformers' greedy tokens: python -m zoo.greedy REPOSITORY COUNT < prompts.json"""

import json
import sys

import torch
from support.paths import CACHE
from transformers import AutoModelForCausalLM, AutoTokenizer


def main():
    repository, count = sys.argv[1], int(sys.argv[2])
    tokenizer = AutoTokenizer.from_pretrained(repository, cache_dir=CACHE / "hub")
    model = AutoModelForCausalLM.from_pretrained(repository, cache_dir=CACHE / "hub", dtype=torch.float32)
    results = []
    for prompt in json.load(sys.stdin):
        if isinstance(prompt, str):
            inputs = tokenizer(prompt, return_tensors="pt")
        else:
            inputs = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=count)[0, length:]
        pieces = [
            tokenizer.decode(x, clean_up_tokenization_spaces=False)
            for x in tokens
            if x != tokenizer.eos_token_id
        ]
        results.append({"prompt_tokens": length, "completion_tokens": len(tokens), "pieces": pieces})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
