# @package _global_
# Which truth tables can a perceptron learn, and how many mistakes does it make on the way?
# Shows: Every member separates AND and OR, each with its own line, and stays within Novikoff's bound on
#   mistakes. From zero weights, that bound is 51 for AND and 27 for OR. No line separates XOR, and there the
#   weights go round a cycle.
# Small: population.inits=8
defaults:
  - override /model: perceptron
  - override /order: shuffle_once

init:
  scale: 3
population:
  inits: 200
train:
  epochs: 100

figures:
  draw:
    - hyperplanes: {where: {data.name: [and, or], init.name: normal}, panels: [data.name]}
    - weight_paths: {where: {init.name: zeros}, last: 28, panels: [data.name]}
    - mistakes: {where: {data.name: [and, or]}}

hydra:
  sweeper:
    params:
      data: and,or,xor
      init: zeros,normal
