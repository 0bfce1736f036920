"""`linbayes export`."""

import json as json_text
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from linbayes.core.files import refuse_overwriting, replacing
from linbayes.core.summary_table import printable


def export(model: Path, /, *, out: Path, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Write a logistic or linear regression as an ONNX graph, with its columns and its uncertainty.

    For example:

        linbayes export penguins.lbm --out penguins.onnx

    Parameters
    ----------
    model
        A file that `linbayes fit` wrote.
    out
        The ONNX file to write.
    json
        Print the graph's inputs and outputs as one JSON object.
    """
    import linbayes as lb

    refuse_overwriting(out, [model])
    proto = lb.to_onnx(lb.load(model))
    with replacing(out) as draft:
        draft.write_bytes(proto.SerializeToString())
    inputs, outputs = ([each.name for each in side] for side in (proto.graph.input, proto.graph.output))
    if json:
        print(json_text.dumps({"out": str(out), "inputs": inputs, "outputs": outputs}))
    else:
        print(printable(f"Wrote {out}: from {', '.join(inputs)} to {', '.join(outputs)}."))
