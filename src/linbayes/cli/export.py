"""`linbayes export`."""

import linbayes as lb
from linbayes.cli.options import Json, ModelPath
from linbayes.cli.output import show, show_json
from linbayes.core.files import refuse_overwriting, replacing


def export(model: ModelPath, /, *, out: str, json: Json = False) -> None:
    """Write a logistic or linear regression as an ONNX graph, with its columns and its uncertainty.

    For example:

        linbayes export penguins.lbm --out penguins.onnx

    Parameters
    ----------
    out
        The ONNX file to write.
    """
    refuse_overwriting(out, [model])
    proto = lb.to_onnx(lb.load(model))
    with replacing(out) as draft:
        draft.write_bytes(proto.SerializeToString())
    inputs, outputs = ([each.name for each in side] for side in (proto.graph.input, proto.graph.output))
    if json:
        return show_json({"out": out, "inputs": inputs, "outputs": outputs})
    return show(f"Wrote {out}: from {', '.join(inputs)} to {', '.join(outputs)}.")
