# Three cultivars from 13 chemical measurements (scikit-learn's copy), with every setting at its default.
data:
  name: wine
model:
  name: circuit-centric
