// Ties each box of a graph to its kernel in the list. The page can be read without this.

function scrollPaneTo(element) {
  const pane = element.closest(".pane");
  pane.scrollTop += element.getBoundingClientRect().top - pane.getBoundingClientRect().top - 4;
}

for (const kernel of document.querySelectorAll(".kernel")) {
  const program = kernel.closest(".program");
  const boxes = program.querySelectorAll(`.fused[data-kernel="${kernel.dataset.kernel}"]`);
  const show = () => {
    for (const other of program.querySelectorAll(".kernel[open]")) other.open = false;
    kernel.open = true;
    scrollPaneTo(kernel);
  };
  for (const box of boxes) {
    box.addEventListener("click", show);
    box.addEventListener("keydown", (event) => event.key === "Enter" && show());
  }
  kernel.querySelector("summary").addEventListener("click", () => kernel.open || scrollPaneTo(boxes[0]));
  kernel.addEventListener("toggle", () => boxes.forEach((box) => box.classList.toggle("chosen", kernel.open)));
}
