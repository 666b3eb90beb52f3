# Titanic as a Bayesian network, after Frank Zickert's "Hands-On Quantum Machine Learning with Python".
# Age and sex act through a hidden variable: whether "women and children first" favoured the passenger.
data:
  name: titanic
model:
  name: bayesian-network
  edges:
    - [AgeGroup, Norm]
    - [Sex, Norm]
    - [Norm, Survived]
    - [Pclass, Survived]
  hidden: {Norm: 2}
  target: Survived
baselines: [majority, random, hypocrite, logistic-regression, rbf-svm]
