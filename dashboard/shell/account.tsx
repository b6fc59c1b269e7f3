import { logOut, messageOf } from "../state/api.js";
import { toast } from "../state/overlays.js";
import { useOverview } from "../state/overview.js";
import { useSignal } from "../state/signal.js";
import { chooseTheme, theme } from "../state/theme.js";
import { Icon } from "../ui/icon.js";

export function Account() {
  const session = useOverview().data?.session;
  const dark = useSignal(theme) === "dark";
  const leave = () => logOut().catch((error) => toast.set({ tone: "bad", text: messageOf(error) }));
  return (
    <div class="account stack tight">
      {session && (
        <p class="small">
          <strong>{session.name}</strong>{" "}
          <span class="muted">· {session.role === "operator" ? "operator" : "can only view"}</span>
        </p>
      )}
      <div class="row apart">
        <button type="button" class="button quiet" onClick={() => chooseTheme(dark ? "light" : "dark")}>
          <Icon name={dark ? "sun" : "moon"} />
          {dark ? "Light mode" : "Dark mode"}
        </button>
        {session?.canLogOut && (
          <button type="button" class="button quiet" onClick={leave}>
            Log out
          </button>
        )}
      </div>
    </div>
  );
}
