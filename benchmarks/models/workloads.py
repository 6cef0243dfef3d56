"""Whole models, each with one step of the work that it is used for."""

import dataclasses
from collections.abc import Callable
from typing import Any

import diffusers
import torch
import transformers
from measure import Work

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = 32


@dataclasses.dataclass(frozen=True)
class Workload:
    label: str
    load: Callable[[], Any]
    prepare: Callable[[Any], Work]
    """Given the model, returns a step that can be repeated."""
    trains: bool = False


def pretrained(auto_class: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(transformers, auto_class).from_pretrained(name)


def qwen3(hidden: int, layers: int, heads: int, head_dim: int, vocabulary: int) -> Any:
    """With random weights."""
    config = transformers.Qwen3Config(
        hidden_size=hidden,
        intermediate_size=3 * hidden,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads // 2,
        head_dim=head_dim,
        vocab_size=vocabulary,
        tie_word_embeddings=True,
    )
    return transformers.Qwen3ForCausalLM(config)


def small_flux() -> Any:
    """With random weights."""
    return diffusers.FluxTransformer2DModel(
        num_layers=2, num_single_layers=4, num_attention_heads=4, joint_attention_dim=512
    )


def tokens(count: int) -> torch.Tensor:
    return torch.arange(100, 100 + count)[None]


def next_token(call: Callable[[torch.Tensor, Any], Any]) -> Work:
    """`call` takes tokens and a cache. Each step decodes the token after the prompt."""
    cache, token = call(tokens(PROMPT_TOKENS), None).cache, tokens(1)

    def step() -> None:
        call(token, cache)
        cache.crop(-1)

    return step


def decode(model: Any) -> Work:
    return next_token(lambda text, cache: model(text, cache=cache))


def decode_after(model: Any, source: torch.Tensor) -> Work:
    encoded = model.get_encoder()(source)
    return next_token(
        lambda text, cache: model(encoder_outputs=encoded, decoder_input_ids=text, cache=cache)
    )


def translate(model: Any) -> Work:
    return decode_after(model, tokens(PROMPT_TOKENS))


def transcribe(model: Any) -> Work:
    return decode_after(model, torch.randn(1, 80, 3000, dtype=model.dtype))


def encode(model: Any) -> Work:
    text = tokens(PROMPT_TOKENS)
    return lambda: model(text)


def classify(model: Any) -> Work:
    image = torch.randn(1, 3, 224, 224, dtype=model.dtype)
    return lambda: model(image)


def denoise(model: Any) -> Work:
    shapes = [(1, 256, 64), (1, 32, 512), (1, 768), (1,), (256, 3), (32, 3)]
    arguments = [torch.rand(shape, dtype=model.dtype) for shape in shapes]
    return lambda: model(*arguments)


def fine_tune(model: Any) -> Work:
    """Forward and backward. An optimizer's step would only dilute the difference."""
    text = tokens(64)

    def step() -> None:
        model(text, labels=text).loss.backward()
        model.zero_grad()

    return step


CAUSAL = "AutoModelForCausalLM"
WORKLOADS = {
    "smollm2": Workload("SmolLM2-135M, a token", pretrained(CAUSAL, SMOL), decode),
    "qwen3": Workload(
        "Qwen3 of 110M parameters, a token", lambda: qwen3(512, 28, 8, 64, 49152), decode
    ),
    "qwen3-0.6b": Workload(
        "Qwen3 in the shape of 0.6B, a token", lambda: qwen3(1024, 28, 16, 128, 151936), decode
    ),
    "gpt2": Workload("GPT-2, a token", pretrained(CAUSAL, "openai-community/gpt2"), decode),
    "minilm": Workload(
        "MiniLM-L6, 32 tokens",
        pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
        encode,
    ),
    "distilbert": Workload(
        "DistilBERT, 32 tokens",
        pretrained("AutoModel", "distilbert/distilbert-base-uncased"),
        encode,
    ),
    "flan-t5": Workload(
        "Flan-T5-small, a token",
        pretrained("AutoModelForSeq2SeqLM", "google/flan-t5-small"),
        translate,
    ),
    "whisper": Workload(
        "Whisper-tiny, a token",
        pretrained("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny"),
        transcribe,
    ),
    "vit": Workload(
        "ViT-base, an image",
        pretrained("AutoModelForImageClassification", "google/vit-base-patch16-224"),
        classify,
    ),
    "flux": Workload("FLUX of 6 blocks and width 512, 288 tokens", small_flux, denoise),
    "fine-tune": Workload(
        "SmolLM2-135M, forward and backward, 64 tokens",
        pretrained(CAUSAL, SMOL),
        fine_tune,
        trains=True,
    ),
    "fine-tune-bert": Workload(
        "DistilBERT, forward and backward, 64 tokens",
        pretrained("AutoModelForMaskedLM", "distilbert/distilbert-base-uncased"),
        fine_tune,
        trains=True,
    ),
}
