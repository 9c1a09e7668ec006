// These buttons, forms and dialogs call the API. Each makes one request at a time, and shows any failure.

import { fill, h } from "./dom.js";
import { whilePressed } from "./second-press.js";

const TOAST_MS = 6000;

export const sentence = ({ message }) => message[0].toUpperCase() + message.slice(1).replace(/\.?$/, ".");

export function toast(words, tone = "good") {
  const element = h(`p.toast.${tone}`, null, words);
  fill(document.getElementById("toasts"), element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Marks `element` busy instead of disabling it, which would take the keyboard's focus away. */
async function attempt(element, work, report) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await whilePressed(work);
  } catch (error) {
    report(sentence(error));
  } finally {
    element.ariaBusy = null;
  }
}

export function action(label, work, look = "") {
  const onclick = () => attempt(button, work, (words) => toast(words, "bad"));
  const button = h(`button${look}`, { type: "button", onclick }, label);
  return button;
}

/** Makes a form. If `submit` fails, it keeps what was typed and shows the error. */
export function form(look, submit, ...children) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    attempt(
      element,
      () => submit(event.submitter?.value),
      (words) => fill(problem, words),
    );
  };
  const element = h(`form${look}`, { onsubmit }, children, problem);
  return element;
}

/** Opens a dialog, which closes once `submit` has worked. */
export function ask(title, body, verb, submit, look = ".primary") {
  const close = () => dialog.close();
  const buttons = [h("button", { type: "button", onclick: close }, "Back"), h(`button${look}`, null, verb)];
  const content = [h("h2", null, title), body, h("div.buttons", null, buttons)];
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    form(".stack", () => submit().then(close), content),
  );
  document.getElementById("app").append(dialog);
  dialog.showModal();
}

export const failure = (error, retry) =>
  h("div.banner.bad", { role: "alert" }, h("span", null, sentence(error)), action("Try again", retry));
