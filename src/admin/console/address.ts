// The address holds the view and all its settings, so that a reload, a bookmark and the back button keep them.

export type Settings = Record<string, string | undefined>;

export function queryOf(settings: Settings): string {
  const given = Object.entries(settings).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

export const addressOf = (view: string, settings: Settings = {}) => `#${view}${queryOf(settings)}`;

export const currentViewName = () => location.hash.slice(1).split("?")[0] ?? "";

export const currentSettings = (): Settings => Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));

/** Adds no step to the browser's history. */
export function changeSettings(changes: Settings): void {
  history.replaceState(null, "", addressOf(currentViewName(), { ...currentSettings(), ...changes }));
}

/** Keeps controls and settings of the same names alike. Gives the function that fills the controls from the address. */
export function bind(controls: Record<string, HTMLInputElement | HTMLSelectElement>, onChange: () => void): () => void {
  for (const [name, control] of Object.entries(controls)) {
    control.addEventListener("input", () => {
      changeSettings({ [name]: control.value.trim(), from: undefined });
      onChange();
    });
  }
  return () => {
    for (const [name, control] of Object.entries(controls)) {
      control.value = currentSettings()[name] ?? "";
      if (control instanceof HTMLSelectElement && control.selectedIndex < 0) control.selectedIndex = 0;
    }
  };
}
