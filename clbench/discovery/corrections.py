"""Which methods release 0.1 may have scored wrongly. Their code hash differs from that release's.

It did not train weights made outside the model, skipped adapters, lost some state between orders, and
numbered test tasks otherwise than training tasks. Code that can have met that shows one of the signs below.
Never change these rules: that would outdate more runs.
"""

import ast
import re

_NAMES = re.compile(
    r"peft|transformer|current_experience|adapted_dataset|add_param_group|setattr|register_\w+|set_\w+_(enabled|dtype)"
    r"|(GDumb|LRScheduler|CoPE|CWRStar|BiC)Plugin"
    r"|Parameter\w*|Module\w*|Sequential|Linear|Embedding|LayerNorm|Conv\dd"
)


def touches_corrected_behaviour(tree: ast.Module) -> bool:
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    # An object of its own at module level.
    shared = [node.value for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]
    if any(isinstance(value, ast.Call) and getattr(value.func, "id", None) in classes for value in shared):
        return True
    return any(map(_is_evidence, ast.walk(tree)))


def _is_evidence(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        on_strategy = getattr(node.value, "id", None) in ("self", "strategy")
        if node.attr in ("model", "optimizer") or not (
            on_strategy or node.attr in ("grad", "data", "requires_grad")
        ):
            return True
    names = [getattr(node, field, None) for field in ("id", "attr", "module")]
    return any(isinstance(name, str) and _NAMES.fullmatch(name) for name in names)
