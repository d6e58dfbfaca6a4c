// Added to each page that Airflow serves, and the only script that may run there.

// Airflow keeps its theme in the browser. Any other value than these two follows the system.
const followTheme = () => {
  document.documentElement.style.colorScheme = { dark: "dark", light: "light" }[localStorage.getItem("theme")] ?? "";
};
followTheme();
addEventListener("storage", followTheme);

if (parent !== window) {
  // Airflow's frame may not load a page in its parent, so a link to Airflow goes through Airflow's own router.
  addEventListener("click", (event) => {
    const link = event.target.closest("a[target=_top]");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      parent.history.pushState(null, "", link.href);
      parent.dispatchEvent(new PopStateEvent("popstate"));
    }
  });

  // A click on the menu's entry changes Airflow's address, and leaves the frame where it is.
  const followMenu = (event) => {
    if (event.target.closest('a[href$="/plugin/prebake"]')) {
      location.replace(document.getElementById("all-datasets").href);
    }
  };
  addEventListener("pageshow", () => parent.addEventListener("click", followMenu));
  addEventListener("pagehide", () => parent.removeEventListener("click", followMenu));
}
