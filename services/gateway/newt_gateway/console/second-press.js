// A press often changes what lies under the pointer: the next row slides up, or Pause becomes Resume.
// A second press in the same place was meant for what was there before, so it is ignored for a moment.

const SETTLE_MS = 1000;
const NEAR_PX = 24;

// This records the last press: its position, its button and label, and until when it blocks another.
let last = null;

const near = (event) => Math.hypot(event.clientX - last.x, event.clientY - last.y) < NEAR_PX;

function onclick(event) {
  const button = event.target.closest("button");
  if (!button) return;
  const [byPointer, label] = [event.detail > 0, button.textContent];
  const recent = last && (last.working || performance.now() < last.until);
  const samePlace = recent && (byPointer ? last.byPointer && near(event) : button === last.button);
  if (samePlace && (button !== last.button || label !== last.label)) {
    event.preventDefault();
    event.stopPropagation();
    return;
  }
  const { clientX: x, clientY: y } = event;
  if (!samePlace) last = { x, y, byPointer, button, label };
  last.until = performance.now() + SETTLE_MS;
}

/** Runs the last press's work. The page changes when that ends, so presses are ignored from then. */
export async function whilePressed(work) {
  const press = last ?? {};
  press.working = true;
  try {
    await work();
  } finally {
    Object.assign(press, { working: false, until: performance.now() + SETTLE_MS });
  }
}

addEventListener("click", onclick, { capture: true });
addEventListener("pointermove", (event) => {
  if (last?.byPointer && !near(event)) last = null; // Someone who has moved the pointer has seen the change.
});
