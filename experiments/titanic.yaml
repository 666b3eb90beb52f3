# Who survived the Titanic, from class, sex and age group, by naive Bayes in a 4-qubit circuit.
# Add `--set model.shots=1000` to sample the circuit as hardware would.
data:
  name: titanic
model:
  name: naive-bayes
  alpha: 1.0
baselines: [majority, random, hypocrite, logistic-regression, rbf-svm]
