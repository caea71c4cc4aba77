"""Speech from espeak-ng."""

import subprocess
from pathlib import Path

SENTENCES = [
    "Please call me tomorrow morning, and we can talk about the weather.",
    "The train to the city leaves at seven, but it is often late in the winter.",
    "My brother bought a new house near the river last year.",
    "We would like to order two cups of coffee and a glass of water.",
    "The children are playing in the garden behind the school.",
    "She told me that the meeting will take place on the second floor.",
    "If you have any questions, you can write to us at any time.",
    "It was a very long day, and everybody wanted to go home.",
    "The museum is open every day from nine in the morning until five.",
    "Thank you very much for listening, and have a good evening.",
]
TEXTS = {
    "sentence": ("en-us", SENTENCES[0]),
    "paragraph": ("en-us", " ".join(SENTENCES[:6])),
    "long": ("en-us", " ".join(SENTENCES)),
    "german": (
        "de",
        "Guten Morgen. Ich möchte heute mit dem Zug nach Berlin fahren, und ich habe keine Zeit.",
    ),
}


def speak(name: str, folder: Path) -> Path:
    """A mono WAV file at 16 kHz, the same each time."""
    voice, text = TEXTS[name]
    raw, path = folder / f"{name}.raw.wav", folder / f"{name}.wav"
    subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", raw, text], check=True)
    subprocess.run(["sox", "-D", raw, path, "gain", "-3", "rate", "16000"], check=True)
    return path
