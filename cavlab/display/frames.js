// Shows the one pre-drawn frame that the sliders select. Frames are in row-major order.
function (root) {
  const sliders = [...root.querySelectorAll("input")];
  const frames = [...root.querySelectorAll(".cav-frame")];
  function update() {
    let chosen = 0;
    for (const slider of sliders) {
      const ticks = JSON.parse(slider.dataset.ticks);
      chosen = chosen * ticks.length + slider.valueAsNumber;
      slider.nextElementSibling.textContent = ticks[slider.value];
      slider.setAttribute("aria-valuetext", ticks[slider.value]);
    }
    frames.forEach((frame, i) => (frame.hidden = i !== chosen));
  }
  root.addEventListener("input", update);
  update();
}
