// Show only the parts whose data-model, data-condition and data-layer are those that are chosen.
const switches = document.querySelector("#switches");
const { model, condition, layer } = switches.elements;

function show() {
  if (layer) {
    layer.max = model.selectedOptions[0].dataset.depth;
    switches.elements.number.value = layer.value;
  }
  const chosen = Object.entries({ model, condition, layer }).filter(([, control]) => control);
  for (const part of document.querySelectorAll("[data-model], [data-condition], [data-layer]")) {
    part.hidden = chosen.some(([name, control]) => name in part.dataset && part.dataset[name] !== control.value);
  }
}

switches.addEventListener("input", show);
switches.hidden = false;
show();
