"""The sizes at which the floors are set, and our specs for them."""

IG_STEPS, EPOCHS, SAMPLES, SIZES = 50, 100, 20, 10

IG = f"integrated_gradients:steps={IG_STEPS}"
GNNEXPLAINER = f"gnnexplainer:epochs={EPOCHS}"
FIDELITY = f"integrated_fidelity:samples={SAMPLES},steps={SIZES}"
