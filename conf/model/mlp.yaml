# Any number of fully connected hidden layers.
name: mlp
