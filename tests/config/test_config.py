import shlex

import pytest

import basinlab
from basinlab.config.compose import Composer


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("optimizer.rl=0.1", r"optimizer.rl is not a key; optimizer takes .*lr.*Did you mean optimizer.lr"),
        ("modle.hidden=[2]", r"modle.hidden is not a key.*Did you mean model.hidden"),
        ("+train.epoch=3", r"train.epoch is not a key; train takes epochs"),
        ("+model.hiden=[3]", r"model.hiden is not a key.*Did you mean model.hidden"),
        ("+optimizer.momentom=0.9", r"optimizer.momentom is not an option of sgd, which takes .*momentum"),
        ("optimizer.lr=0.1,-1", r"optimizer.lr=-1: should be greater than or equal to 0"),
        ("optimizer.lr=nan", r"optimizer.lr=nan: should be a finite number"),
        ("optimizer.lr=true", r"optimizer.lr=True: should be a number"),
        ("optimizer=momentum optimizer.momentum=9", r"optimizer.momentum=9: should be a number from 0 to 1"),
        (
            "optimizer.name=lbfgs",
            r"optimizer.name=lbfgs is not a first-order Optax optimizer; it takes .*adamw",
        ),
        ("population.inits=0", r"population.inits=0: should be greater than or equal to 1"),
        ("train.epochs=2.5", r"train.epochs=2.5: should be a valid integer"),
        ("model.hidden=[2,0]", r"model.hidden=\[2, 0\]: should be greater than or equal to 1"),
        (
            "model.activation=sigmoid",
            r"model.activation=sigmoid: should be 'tanh', 'logistic', 'relu', 'gelu' or 'linear'",
        ),
        (
            "model=mlp,perceptron loss=cross_entropy",
            r"loss=cross_entropy does not suit model=perceptron.*mse.*cell 1",
        ),
        ("model=adaline loss=cross_entropy", r"loss=cross_entropy takes model.output logistic or softmax"),
        ("model.name=rnn", r"model.name=rnn: should be one of mlp, cnn, adaline, perceptron, soft_threshold"),
        ("order.name=spiral", r"order.name=spiral: should be one of reshuffle, replacement"),
        ("model=perceptron data=iris", r"a threshold unit separates two classes"),
        ("model=perceptron census.enabled=true", r"a perceptron has no census"),
        ("order=shuffle", r"order=shuffle is unknown; order takes .*batch, cyclic"),
        ("experiment=nope", r"experiment=nope is unknown; experiment takes .*iris_minima"),
        ("data=file", r"data=file needs data.path"),
        ("data.validation_fraction=2", r"data.validation_fraction=2: should be less than 1"),
        ("init=file", r"init.path"),
        ("train.epochs=5 train.snapshots=[6]", r"train.snapshots takes epochs from 0 to train.epochs=5"),
        ("model=perceptron train.stop_loss=0.01", r"train.stop_loss does not suit a perceptron"),
        ("optimizer=momentum optimizer.nesterov=no", r"optimizer.nesterov=no: should be true or false"),
        ("optimizer=adam optimizer.eps=-1", r"optimizer.eps=-1: should be a number from 0"),
        ("optimizer.decay_epochs=5", r"optimizer.decay_epochs goes with an optimizer.schedule"),
        ("optimizer=null", r"override must be a string"),
        ("seed=range(0,1,0)", r"must not be zero"),
        ("seed=-1", r"seed=-1: should be greater than or equal to 0"),
        ("seed=range(1000000000)", r"more than 100,000 cells"),
        ("optimizer.lr", r"cannot read the override 'optimizer.lr'"),
        ("optimizer.lr=${nope}", r"nope"),
        ("optimizer.lr=interval(0,1)", r"optimizer.lr=interval\(0,1\).*Optuna"),
    ],
)
def test_a_fault_is_named_before_anything_is_trained(tmp_path, overrides, message):
    with pytest.raises(basinlab.InputError, match=message):
        basinlab.run([f"store={tmp_path}/results", *shlex.split(overrides)])
    assert not (tmp_path / "results").exists()


def test_an_experiments_sweep_is_kept_and_overrides_win(tmp_path):
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\nhydra: {sweeper: {params: {order: 'batch,cyclic'}}}\n"
    (tmp_path / "experiment" / "mine.yaml").write_text(text)
    cells = Composer(tmp_path).cells(["experiment=mine,iris_minima", "optimizer.lr=0.5"])
    assert [cell.config["name"] for cell in cells] == ["mine"] * 2 + ["iris_minima"] * 4
    assert [cell.config["order"]["name"] for cell in cells[:3]] == ["batch", "cyclic", "reshuffle"]
    assert {cell.config["optimizer"]["lr"] for cell in cells} == {0.5}


def test_a_users_file_wins_over_a_built_in_of_its_name(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "mlp.yaml").write_text("hidden: [9]\n")
    assert Composer(tmp_path).cells([])[0].config["model"]["hidden"] == [9]
