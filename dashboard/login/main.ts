import { logIn, messageOf } from "../state/api.js";
import { followTheme } from "../state/theme.js";

followTheme();

const form = document.querySelector("form");
const field = document.querySelector<HTMLInputElement>("#token");
const notice = document.querySelector(".notice");

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  notice?.replaceChildren();
  logIn(field?.value ?? "").then(
    // The fragment is the page that an alert linked to.
    () => location.replace(`./${location.hash}`),
    (error) => {
      notice?.replaceChildren(messageOf(error));
      field?.select();
    },
  );
});
