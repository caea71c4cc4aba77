"""Models exported from PyTorch. This module runs in the export environment, not the test environment."""

import timm
import torch
import torchvision
import transformers

torch.manual_seed(0)


class Function(torch.nn.Module):
    """Gives a model the flat tensor arguments and results that an ONNX graph has."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *tensors):
        return self.call(self.model, *tensors)


def export(path, model, call, inputs, outputs, dynamo=False):
    """`inputs` maps a name to (example, {axis: name}); `outputs` maps a name to its {axis: name}."""
    examples = tuple(example for example, _ in inputs.values())
    axes = {name: free for name, (_, free) in inputs.items()}
    if dynamo:
        options = {"dynamic_shapes": (tuple(axes.values()),)}
    else:
        options = {"dynamic_axes": axes | outputs, "opset_version": 17}
    with torch.no_grad():
        torch.onnx.export(
            Function(model, call).eval(),
            examples,
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=dynamo,
            verbose=False,
            **options,
        )


BATCH = {0: "batch"}
TEXT = {0: "batch", 1: "length"}


def export_classifier(path, model, call, dynamo):
    export(
        path, model, call, {"pixel_values": (torch.randn(2, 3, 224, 224), BATCH)}, {"logits": BATCH}, dynamo
    )


def hub_classifier(path, repository, dynamo=False):
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    export_classifier(path, model, lambda m, x: m(x).logits, dynamo)


def resnet18(path, dynamo=False):
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    export_classifier(path, model, lambda m, x: m(x), dynamo)


def untrained_classifier(path, architecture, tint=0, dynamo=False):
    """Untrained, with batch-norm statistics set from data: without them the output ignores the input.

    `tint` spreads the colours of that data as photos' are. Without it, gated networks amplify rounding.
    """
    model = torchvision.models.get_model(architecture).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        coarse = torch.nn.functional.interpolate(torch.randn(8, 3, 14, 14), size=224, mode="bilinear")
        model(coarse + 0.3 * torch.randn(8, 3, 224, 224) + tint * torch.randn(8, 3, 1, 1))
    export_classifier(path, model, lambda m, x: m(x), dynamo)


def minilm(path, dynamo=False):
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[1, 9:] = 0
    inputs = {
        "input_ids": (torch.randint(1000, 20000, (2, 12)), TEXT),
        "attention_mask": (mask, TEXT),
        "token_type_ids": (torch.zeros(2, 12, dtype=torch.int64), TEXT),
    }

    def call(model, ids, mask, types):
        return model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    export(path, model, call, inputs, {"last_hidden_state": TEXT}, dynamo)


def detr(path):
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def call(model, image):
        result = model(pixel_values=image)
        return result.logits, result.pred_boxes

    inputs = {"pixel_values": (torch.randn(2, 3, 256, 320), {0: "batch", 2: "height", 3: "width"})}
    export(path, model, call, inputs, {"logits": BATCH, "pred_boxes": BATCH})


def distilgpt2(path):
    """One graph for the prompt (an empty cache) and for each later step, with Optimum's names."""
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    slots = [f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")]

    def call(model, ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache, attention_mask=mask, position_ids=positions).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    inputs = {
        "input_ids": (torch.randint(0, 50000, (2, 3)), TEXT),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "total"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), TEXT),
    }
    inputs |= {f"past_key_values.{s}": (torch.randn(2, 12, 5, 64), {0: "batch", 2: "past"}) for s in slots}
    outputs = {"logits": TEXT} | {f"present.{s}": {0: "batch", 2: "total"} for s in slots}
    export(path, model, call, inputs, outputs)


def whisper():
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder(path):
    inputs = {"input_features": (torch.randn(1, 80, 3000), BATCH)}
    export(path, whisper().model.encoder, lambda m, x: m(x)[0], inputs, {"last_hidden_state": BATCH})


def whisper_decoder(path):
    def call(model, ids, audio):
        return model.proj_out(model.model.decoder(ids, encoder_hidden_states=audio, use_cache=False)[0])

    inputs = {
        "input_ids": (torch.randint(0, 50000, (2, 4)), TEXT),
        "encoder_hidden_states": (torch.randn(2, 1500, 384), {0: "batch", 1: "frames"}),
    }
    export(path, whisper(), call, inputs, {"logits": TEXT}, dynamo=True)


def lstm(path):
    model = torch.nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
    export(path, model, lambda m, x: m(x)[0], {"features": (torch.randn(1, 10, 128), TEXT)}, {"states": TEXT})
