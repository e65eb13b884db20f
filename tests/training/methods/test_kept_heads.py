from dataclasses import replace

from model.config import Backing, DetectorConfig, Dinov2Config, HeadConfig, KeptHeads
from model.store.manifest import Description, Provenance
from training.methods import kept_heads

PARENT = Description(
    classes=["cat", "dog", "helmet"],
    config=DetectorConfig(kept=(KeptHeads(2, (0, 1)),)),
    threshold=0.5,
    provenance=Provenance(origin="trained", preset="default"),
)
WEIGHTS = {"trunk.conv1.kernel": "shared", "kept0.head.iou.bias": "pets", "head.iou.bias": "helmets"}


def keep(parent, weights, config, learnt):
    kept = kept_heads.left_of(parent, set(range(len(parent.classes))) - set(learnt))
    return replace(config, kept=tuple(kept.values())), kept_heads.weights(weights, list(kept))


def test_a_second_addition_keeps_both_earlier_heads():
    config, state = keep(PARENT, WEIGHTS, DetectorConfig(), learnt=[1, 3])
    assert (config.kept, config.own_classes(4)) == ((KeptHeads(2, (0,)), KeptHeads(3, (2,))), (1, 3))
    assert state == {"kept0.head.iou.bias": "pets", "kept1.head.iou.bias": "helmets"}


def test_kept_heads_read_and_select_as_they_did():
    theirs = DetectorConfig(dinov2=Dinov2Config(), head=HeadConfig(exclusive=True, verifier=True, probe=True))
    fitted = {"verifier.classifier.bias": 1, "probe.covered": 2}
    config, state = keep(PARENT.model_copy(update={"config": theirs}), fitted, theirs, [3])
    assert (config.of_kept(config.kept[0]).head, state) == (theirs.head, {f"kept0.{n}": v for n, v in fitted.items()})
    plain = keep(PARENT, WEIGHTS, theirs, [3])[0]
    assert {(plain.of_kept(heads).dinov2, plain.of_kept(heads).head) for heads in plain.kept} == {(None, HeadConfig())}


def test_heads_whose_classes_are_all_learnt_again_are_dropped():
    config, state = keep(PARENT, WEIGHTS, DetectorConfig(), learnt=[0, 1])
    assert (config.kept, state) == ((KeptHeads(3, (2,)),), {"kept0.head.iou.bias": "helmets"})


def test_the_default_models_heads_go_on_backing_a_class_through_later_runs():
    first, again = Backing(14, 0), Backing(14, 5, (20, 90))
    parent = PARENT.model_copy(
        update={"config": DetectorConfig(kept=(KeptHeads(80, (), is_default=True, backs=(first,)),))}
    )
    assert [heads.backs for heads in kept_heads.left_of(parent, {0, 1, 2}).values()] == [(first,), ()]
    assert kept_heads.left_of(parent, (), [again]) == {"kept0.": KeptHeads(80, (), is_default=True, backs=(again,))}
