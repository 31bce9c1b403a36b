"""From a sweep's settings to a model variant."""

from twoclocks.cases.template import Template
from twoclocks.errors import BadInput
from twoclocks.sweep.spec import SweepSpec
from twoclocks.variants.model import ModelVariant

DEFAULT_PROMPT = "{{ input }}"


def make_model(spec: SweepSpec, name: str) -> ModelVariant:
    variant = spec.variants[name]
    endpoint = variant.endpoint or spec.endpoint
    assert endpoint is not None and variant.model is not None
    messages = prompt_templates(spec, name)
    if not any(template.variables for _, template in messages):
        raise BadInput(
            f"The prompt of {name} uses no column, so every case would ask the same. "
            "Put a column in double braces, like {{ input }}."
        )
    params = variant.params if variant.rerank else spec.params | variant.params
    return ModelVariant(endpoint, variant.model, params, messages, variant.rerank)


def prompt_templates(spec: SweepSpec, name: str) -> tuple[tuple[str, Template], ...]:
    variant = spec.variants[name]
    own = variant if variant.prompt is not None or variant.messages else spec
    system = spec.system if variant.system is None else variant.system
    texts = [("system", system)] if system else []
    texts += (
        [(m.role, m.content) for m in own.messages]
        if own.messages
        else [("user", own.prompt or DEFAULT_PROMPT)]
    )
    return tuple((role, Template(text, f"{role} prompt of {name}")) for role, text in texts)
