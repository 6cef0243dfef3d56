"""The class that stands for each of transformers' model types."""

import functools
import importlib
import inspect
from typing import Any

# The first of these tasks that a type has. Those that hold all of a model's towers come first.
_TASKS = (
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT",
    "MODEL_FOR_MULTIMODAL_LM",
    "MODEL_FOR_SPEECH_SEQ_2_SEQ",
    "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM",
    "MODEL_FOR_CAUSAL_LM",
    "MODEL",
)
# Their sites have been released under these classes' paths.
_RELEASED = {
    "bert": "BertModel",
    "modernbert": "ModernBertForMaskedLM",
    "roberta": "RobertaModel",
    "vit": "ViTForImageClassification",
    "xlm-roberta": "XLMRobertaModel",
}


def _mapped_names(model_type: str) -> list[str]:
    auto = vars(importlib.import_module("transformers.models.auto.modeling_auto"))
    preferred = [f"{task}_MAPPING_NAMES" for task in _TASKS]
    others = [name for name in auto if name.startswith("MODEL") and name.endswith("_MAPPING_NAMES")]
    names = [auto[table].get(model_type) for table in preferred + others if table in auto]
    return [name if isinstance(name, str) else name[0] for name in names if name]


def config_class_of(model_type: str) -> Any:
    return importlib.import_module("transformers").CONFIG_MAPPING[model_type]


@functools.cache
def class_of(model_type: str) -> Any:
    """None if no model takes the type's config."""
    transformers = importlib.import_module("transformers")
    if model_type not in transformers.CONFIG_MAPPING:
        return None
    config_class = transformers.CONFIG_MAPPING[model_type]
    if model_type in _RELEASED:
        return getattr(transformers, _RELEASED[model_type])
    mapped = [getattr(transformers, name, None) for name in _mapped_names(model_type)]
    own = [each for each in mapped if getattr(each, "config_class", None) is config_class]
    if any(mapped):
        return (own or mapped)[0]  # Some types only translate their keys for another's class.
    # A tower has no entry in those tables.
    try:
        module = importlib.import_module(
            config_class.__module__.replace("configuration_", "modeling_")
        )
    except ImportError:
        return None
    towers = [
        each
        for each in vars(module).values()
        if inspect.isclass(each)
        and getattr(each, "config_class", None) is config_class
        and "forward" in vars(each)
    ]
    return min(towers, key=lambda each: not each.__name__.endswith("Model"), default=None)
