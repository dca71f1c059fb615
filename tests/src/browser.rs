//! Headless Chromium, driven over WebDriver. It can reach only loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Api, Port, Process, eventually, paths, tools};

/// WebDriver's codes for keys that type nothing.
pub mod keys {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const RIGHT: &str = "\u{e014}";
    pub const DOWN: &str = "\u{e015}";
}

const DESKTOP: [u32; 2] = [1360, 850];
const PHONE: [u32; 2] = [360, 740];

/// What a person can act on: the open dialog, or else the page.
const SCOPE: &str = "(document.querySelector('dialog[open]') ?? document.body)";

pub struct Browser {
    session: Api,
    downloads: PathBuf,
    _driver: (Process, Port),
}

impl Browser {
    pub fn start() -> Result<Self> {
        let dir = paths::scratch("browser")?;
        let port = Port::reserve()?;
        let mut command = Command::new(tools::chromedriver()?);
        command.arg(format!("--port={}", port.number)).env("HOME", &dir).env("TMPDIR", &dir);
        let mut driver = Process::spawn(&mut command, &dir.join("driver.log"))?;
        let api = Api::plain(port.number)?;
        driver.wait_until("ChromeDriver answers", || api.get("/status"))?;
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--hide-scrollbars",
            // With a pipe, the browser ends when the driver is killed.
            "--remote-debugging-pipe",
        ];
        args.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let downloads = paths::scratch("downloads")?;
        let options = json!({"args": args, "prefs": {"download.default_directory": downloads}});
        let wanted = json!({
            "goog:chromeOptions": options,
            "goog:loggingPrefs": {"browser": "ALL"},
            "acceptInsecureCerts": true,
            "timeouts": {"script": crate::TIMEOUT.as_millis() as u64},
        });
        let created = api.create("/session", &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        let id = created["value"]["sessionId"].as_str().context("the driver made no session")?;
        let browser =
            Self { session: api.at(&format!("/session/{id}")), downloads, _driver: (driver, port) };
        browser.resize(DESKTOP).map(|()| browser)
    }

    fn send(&self, path: &str, body: Value) -> Result<Value> {
        let answer = self.session.send("POST", path, body.to_string().as_bytes())?;
        let value = answer.json()?["value"].take();
        ensure!(answer.status == 200, "{}", value["message"]);
        Ok(value)
    }

    /// A command of the DevTools protocol.
    pub fn devtools(&self, command: &str, parameters: Value) -> Result<Value> {
        self.send("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.send("/url", json!({"url": url})).map(drop)
    }

    /// Opens what follows `/console/` on the present host.
    pub fn open_screen(&self, screen: &str) -> Result<()> {
        let origin = self.run("return location.origin")?;
        self.open(&format!("{}/console/{screen}", origin.as_str().unwrap_or_default()))
    }

    pub fn back(&self) -> Result<()> {
        self.send("/back", json!({})).map(drop)
    }

    pub fn reload(&self) -> Result<()> {
        self.send("/refresh", json!({})).map(drop)
    }

    /// Runs the body of a function in the page, and waits for a promise that it returns.
    pub fn run(&self, script: &str) -> Result<Value> {
        self.send("/execute/sync", json!({"script": script, "args": []}))
    }

    /// With single spaces.
    pub fn text(&self) -> Result<String> {
        let text = self.run(&format!("return {SCOPE}.innerText"))?;
        Ok(Vec::from_iter(text.as_str().unwrap_or_default().split_whitespace()).join(" "))
    }

    /// Waits until nothing is loading, and all of these are shown. Returns the text.
    pub fn wait_for(&self, phrases: &[&str]) -> Result<String> {
        eventually(&format!("the page shows {phrases:?}"), || {
            let is_loading = self.run("return document.querySelector('[aria-busy]') !== null")?;
            let text = self.text()?;
            ensure!(
                is_loading == false && phrases.iter().all(|it| text.contains(it)),
                "it shows: {text}"
            );
            Ok(text)
        })
    }

    pub fn wait_until_gone(&self, phrase: &str) -> Result<()> {
        eventually(&format!("the page no longer shows {phrase:?}"), || {
            let text = self.wait_for(&[])?;
            ensure!(!text.contains(phrase), "it shows: {text}");
            Ok(())
        })
    }

    /// Clicks, with the mouse, the first link or button that has this text or whose label ends with it.
    pub fn click(&self, name: &str) -> Result<()> {
        let find = format!(
            "const name = {};
            const found = [...{SCOPE}.querySelectorAll('a, button')]
                .find((it) => it.innerText.trim() === name || it.ariaLabel?.endsWith(name));
            found?.scrollIntoView({{block: 'center'}});
            return found ?? null",
            json!(name)
        );
        eventually(&format!("{name:?} can be clicked"), || {
            let found = self.run(&find)?;
            let id = found.as_object().and_then(|it| it.values().next()?.as_str());
            let id =
                id.with_context(|| format!("the page shows: {}", self.text().unwrap_or_default()))?;
            self.send(&format!("/element/{id}/click"), json!({})).map(drop)
        })
    }

    /// Gives an input the focus, and types over its text.
    pub fn fill(&self, selector: &str, text: &str) -> Result<()> {
        let focus = format!(
            "const it = document.querySelector({}); it.focus(); it.select()",
            json!(selector)
        );
        eventually("the input is there", || self.run(&focus))?;
        self.press(text)
    }

    /// Types wherever the focus is.
    pub fn press(&self, text: &str) -> Result<()> {
        let actions = text
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": Value::from_iter(actions)});
        self.send("/actions", json!({"actions": [keyboard]})).map(drop)
    }

    pub fn cookies(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.session.get("/cookie")?["value"].take())?)
    }

    pub fn download(&self, name: &str) -> Result<String> {
        eventually("the file is saved", || Ok(fs::read_to_string(self.downloads.join(name))?))
    }

    fn resize(&self, [width, height]: [u32; 2]) -> Result<()> {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).map(drop)
    }

    fn use_theme(&self, theme: &str) -> Result<()> {
        let features = json!([{"name": "prefers-color-scheme", "value": theme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features})).map(drop)
    }

    /// Checks the page for accessibility in both themes, for a phone's width, and for errors of its scripts.
    ///
    /// With `LAB_SCREENSHOTS`, it saves a picture of each in that folder.
    pub fn inspect(&self, name: &str) -> Result<()> {
        if self.run("return 'axe' in window")? == false {
            let axe = tools::console_packages()?.join("node_modules/axe-core/axe.min.js");
            self.run(&fs::read_to_string(axe)?)?;
        }
        let audit = "return axe.run({resultTypes: ['violations'], preload: false}).then(({violations}) =>
            violations.map((it) => `${it.id}: ${it.nodes[0].html.slice(0, 200)}: ${it.nodes[0].failureSummary}`))";
        for theme in ["dark", "light"] {
            self.use_theme(theme)?;
            self.screenshot(&format!("{name}-{theme}"))?;
            let violations = self.run(audit)?;
            ensure!(violations == json!([]), "{name}, {theme}: {violations:#}");
        }
        self.resize(PHONE)?;
        self.screenshot(&format!("{name}-phone"))?;
        let width = self.run("return document.documentElement.scrollWidth")?;
        ensure!(
            width.as_u64() <= Some(PHONE[0].into()),
            "{name} is {width} pixels wide on a phone"
        );
        self.resize(DESKTOP)?;
        let errors = self.errors()?;
        ensure!(errors.is_empty(), "{name}: {errors:#?}");
        Ok(())
    }

    /// Those since the last call, breaches of the content policy included. A request that was refused is none.
    pub fn errors(&self) -> Result<Vec<Value>> {
        let mut entries: Vec<Value> =
            serde_json::from_value(self.send("/se/log", json!({"type": "browser"}))?)?;
        entries.retain(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        Ok(entries)
    }

    fn screenshot(&self, name: &str) -> Result<()> {
        let Some(dir) = env::var_os("LAB_SCREENSHOTS") else { return Ok(()) };
        let picture = self.devtools("Page.captureScreenshot", json!({}))?;
        let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or_default())?;
        fs::create_dir_all(&dir)?;
        Ok(fs::write(Path::new(&dir).join(format!("{name}.png")), bytes)?)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.session.send("DELETE", "", &[]);
    }
}
