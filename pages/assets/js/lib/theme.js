// Light or dark: the system's choice, until the user makes one.

const KEY = "dfs-theme";
const { dataset } = document.documentElement;

export function restoreTheme() {
  dataset.theme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(KEY, isDark ? "light" : "dark");
  restoreTheme();
}
