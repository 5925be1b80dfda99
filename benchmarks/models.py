"""Training steps and inference: ours, the same model run the stock way, and MMRotate's own."""

import copy
import functools
import gc
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures.bbox import RotatedBoxes

from benchmarks.stock import peer_model, stock_twin
from benchmarks.timing import Row, interleaved, rows_of
from morcnn.data.scenes import paired_scene
from morcnn.engine.config import drop_pretrained, load_config
from morcnn.engine.optimizer import GuardedOptimWrapper
from morcnn.fast.accelerate import accelerate
from morcnn.fast.precision import has_native_bfloat16

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GPU = DEVICE.type == "cuda"
MORCNN, MOON = "morcnn_lsk-s_3x_dronevehicle", "moon_r50_1x_dota"
CANDIDATES = 300
"""Boxes per image that reach the final NMS, in every contender."""
TRAINED_PROPOSALS = 1000
"""About as many as pass ``least_objectness`` on HIT-UAV. With random weights, all 2,000 do."""


def generated_batch(
    count: int, size: tuple[int, int], objects: int, channels: int
) -> dict[str, Any]:
    images, samples = [], []
    for i in range(count):
        rng = np.random.default_rng(i)
        (visible, _), (infrared, _) = paired_scene(rng, (320, 256))
        stack = np.tile(
            np.dstack([visible, infrared])[..., -channels:],
            (size[1] // 256 + 1, size[0] // 320 + 1, 1),
        )
        image = torch.from_numpy(np.ascontiguousarray(stack[: size[1], : size[0]])).permute(2, 0, 1)
        images.append(image.pin_memory() if GPU else image)
        boxes = rng.uniform([0, 0, 40, 15, -1.5], [*size, 90, 30, 1.5], (objects, 5)).astype(
            np.float32
        )
        sample = DetDataSample(
            metainfo={"img_shape": size[::-1], "ori_shape": size[::-1], "scale_factor": (1, 1)}
        )
        sample.gt_instances = InstanceData(
            bboxes=RotatedBoxes(boxes), labels=torch.arange(objects) % 5
        )
        samples.append(sample)
    return {"inputs": images, "data_samples": samples}


def our_model(name: str, precision: str = "auto", **options: Any) -> Any:
    return accelerate(copy.deepcopy(_built(name, **options)), precision=precision, log=len)


@functools.cache
def _built(name: str, **options: Any) -> Any:
    cfg = load_config(name, {f"model.{key}": value for key, value in options.items()})
    drop_pretrained(cfg.model)
    torch.manual_seed(0)
    model = MODELS.build(cfg.model)
    model.init_weights()
    return model


def _with_float_outputs(model: Any) -> Any:
    """Stock box decoding and NMS need float32, which autocast does not give them."""
    for name, module in model.named_modules():
        if name.endswith(("rpn_cls", "rpn_reg", "fc_cls", "fc_reg")):
            module.register_forward_hook(lambda _, __, y: y.float())
    return model


def training_step(
    model: Any, data: dict[str, Any], adam: bool, amp: bool = False
) -> Callable[[], float]:
    """The learning rate is 0, so that every step does the same work."""
    ours = hasattr(model, "fast_path")
    parameters = [p for p in model.to(DEVICE).train().parameters() if p.requires_grad]
    options: dict[str, Any] = {"lr": 0, "weight_decay": 1e-4, "fused": ours or None}
    optimizer = (
        torch.optim.AdamW(parameters, **options)
        if adam
        else torch.optim.SGD(parameters, momentum=0.9, **options)
    )
    kind = GuardedOptimWrapper if ours else AmpOptimWrapper if amp else OptimWrapper
    wrapper = kind(optimizer=optimizer, clip_grad={"max_norm": 35})
    return lambda: model.train_step(data, wrapper)["loss"].item()


def inference(model: Any, data: dict[str, Any], amp: bool = False) -> Callable[[], Any]:
    """Random weights score all boxes alike, so the threshold is set to let CANDIDATES through."""
    model.to(DEVICE).eval()

    def call() -> Any:
        with torch.no_grad(), torch.autocast(DEVICE.type, torch.float16, amp):
            return [sample.pred_instances.cpu() for sample in model.test_step(data)]

    logits: list[torch.Tensor] = []
    scorers = re.compile(r"(fc_cls|retina_cls|rtm_cls\.\d)$")
    hooks = [
        layer.register_forward_hook(lambda _, __, y: logits.append(y.float()))
        for name, layer in model.named_modules()
        if scorers.search(name) and "supervision" not in name
    ]
    cfg = (getattr(model, "roi_head", None) or model.bbox_head).test_cfg
    cfg.score_thr = 1.0
    call()
    for hook in hooks:
        hook.remove()
    if hasattr(model, "roi_head"):
        scores = torch.stack(logits).mean(0).softmax(1)[:, :-1].flatten()
    else:
        scores = torch.cat([level.flatten() for level in logits]).sigmoid()
    cfg.score_thr = scores.topk(CANDIDATES * len(data["inputs"]) + 1).values[-1].item()
    return call


def check_agreement() -> Iterator[Row]:
    """In float32, with every anchor and proposal sampled so that chance plays no part."""
    everything = {"train_cfg.rpn.sampler.num": 10**5, "train_cfg.rcnn.sampler.num": 400}
    options: dict[str, Any] = {"train_cfg.rpn_proposal.max_per_img": 200, **everything}
    for name, channels in (MORCNN, 6), (MOON, 3):
        ours, stock = our_model(name, "float32", **options), stock_twin(_built(name, **options))
        data, losses = generated_batch(1, (128, 128), 4, channels), []
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for model in ours.to(DEVICE).eval(), stock.to(DEVICE).eval():
                inputs = model.data_preprocessor(copy.deepcopy(data), True)
                losses.append(model.parse_losses(model(**inputs, mode="loss"))[0].item())
        difference = abs(losses[0] / losses[1] - 1)
        if not difference < 2e-3:
            raise SystemExit(f"{name}: our loss is {losses[0]}, the stock model's {losses[1]}")
        yield Row("agreement", name, f"the losses differ by {difference:.0e} of their value")


Maker = Callable[[], tuple[Any, int]]
"""Builds a model, and says how many channels it takes."""


def _contenders(method: str, training: bool) -> dict[str, Maker]:
    name, channels = (MORCNN, 6) if method == "MO R-CNN" else (MOON, 3)
    makers: dict[str, Maker] = {"ours": lambda: (our_model(name), channels)}
    if has_native_bfloat16(DEVICE):
        makers["ours, float32"] = lambda: (our_model(name, precision="float32"), channels)
    if name == MORCNN and not training:
        fewer: dict[str, Any] = {"test_cfg.rpn.max_per_img": TRAINED_PROPOSALS}
        makers[f"ours, {TRAINED_PROPOSALS} proposals"] = lambda: (our_model(name, **fewer), 6)
    stock: dict[str, Maker] = {}
    if name == MORCNN:
        stock["stock"] = lambda: (stock_twin(_built(name)), 6)
    peer, classes = ("Oriented R-CNN R50", 5) if name == MORCNN else ("RoI Transformer R50", 15)
    stock[f"stock {peer}"] = lambda: (peer_model(peer, classes), 3)
    return makers | stock | ({f"{key}, AMP": make for key, make in stock.items()} if GPU else {})


def _fresh_peak() -> int:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_reserved()


def peak_gigabytes(
    make: Callable[[], Callable[[], object]], calls: int = 6
) -> tuple[Callable[[], object], float]:
    """The call that ``make`` returns, warmed up, and the GPU memory that both reserved."""
    before = _fresh_peak()
    call = make()
    for _ in range(calls):
        call()
    return call, (torch.cuda.max_memory_reserved() - before) / 2**30


def compare(
    method: str,
    training: bool,
    rounds: int,
    size: tuple[int, int] | None = None,
    batch: int = 0,
    objects: int = -1,
    together: bool = True,
) -> Iterator[Row]:
    """Contenders too large to share a GPU are not timed ``together`` but one after another."""
    usual_size, usual_objects = ((640, 512), 17) if method == "MO R-CNN" else ((1024, 1024), 50)
    size, objects, batch = (
        size or usual_size,
        usual_objects if objects < 0 else objects,
        batch or 1 + training,
    )
    work = f"{method} {'training step' if training else 'inference'}, {batch} x {size[0]}x{size[1]}"
    work += f", {objects} objects" if objects != usual_objects else ""
    calls, memory, times, too_large = {}, {}, dict[str, list[float]](), []
    warm_up = int(
        training and not GPU
    )  # the others have run already, to set a threshold or for memory
    for name, maker in _contenders(method, training).items():

        def make(name: str = name, maker: Maker = maker) -> Callable[[], object]:
            (model, channels), amp = maker(), name.endswith("AMP")
            model, data = (
                _with_float_outputs(model) if amp else model,
                generated_batch(batch, size, objects, channels),
            )
            adam = channels == 6
            return (
                training_step(model, data, adam, amp) if training else inference(model, data, amp)
            )

        try:
            if GPU:
                calls[name], memory[name] = peak_gigabytes(
                    make, 6 if name.startswith("ours") else 2
                )
            else:
                calls[name] = make()
            if not together:
                times |= interleaved({name: calls.pop(name)}, rounds, warm_up)
        except torch.cuda.OutOfMemoryError:
            too_large.append(Row(work, name, "out of memory"))
    for row in rows_of(work, times or interleaved(calls, rounds, warm_up)):
        yield row._replace(figure=f"{row.figure}, {memory[row.contender]:.1f} GB") if GPU else row
    yield from too_large


def memory_limits() -> Iterator[Row]:
    """The heaviest shipped configs, and the largest untiled pair. GPU only."""
    cases = [("morcnn_swin-s_3x_dronevehicle", (640, 512), 206, 6), (MOON, (1024, 1024), 2500, 3)]
    for name, size, objects, channels in cases:
        data = generated_batch(2, size, objects, channels)
        peak = peak_gigabytes(lambda: training_step(our_model(name), data, True))[1]  # noqa: B023
        yield Row(f"training memory, {objects} objects an image", name, f"{peak:.1f} GB")
    for side in 2048, 4096, 6144:
        data = generated_batch(1, (side, side), 0, 6)
        peak = peak_gigabytes(lambda: inference(our_model(MORCNN), data), 1)[1]  # noqa: B023
        yield Row(f"inference memory, one {side}x{side} pair", "ours", f"{peak:.1f} GB")
