from model.config import DetectorConfig, KeptHeads
from model.store.manifest import Description, Provenance
from training.engine.kept_heads import keep

PARENT = Description(
    classes=["cat", "dog", "helmet"],
    config=DetectorConfig(kept=(KeptHeads(2, (0, 1)),)),
    threshold=0.5,
    provenance=Provenance(origin="trained", preset="default"),
)
WEIGHTS = {"trunk.conv1.kernel": "shared", "kept0.head.iou.bias": "pets", "head.iou.bias": "helmets"}


def test_a_second_addition_keeps_both_earlier_heads():
    config, state = keep(PARENT, WEIGHTS, DetectorConfig(), learnt=[1, 3])
    assert (config.kept, config.own_classes(4)) == ((KeptHeads(2, (0,)), KeptHeads(3, (2,))), (1, 3))
    assert state == {"kept0.head.iou.bias": "pets", "kept1.head.iou.bias": "helmets"}


def test_heads_whose_classes_are_all_learnt_again_are_dropped():
    config, state = keep(PARENT, WEIGHTS, DetectorConfig(), learnt=[0, 1])
    assert (config.kept, state) == ((KeptHeads(3, (2,)),), {"kept0.head.iou.bias": "helmets"})
