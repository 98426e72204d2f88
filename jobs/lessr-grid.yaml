# The grid of the LESSR paper: 100 points. One more trial runs the recipe's own settings.
#
#   nextclick tune LOG --model lessr --recipe paper --space jobs/lessr-grid.yaml --trials 101 --out MODEL
dim: [16, 32, 64, 96, 128]
learning_rate: [0.0001, 0.001, 0.01, 0.1]
layers: [E, ES, ESE, ESES, ESESE]
