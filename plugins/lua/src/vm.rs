//! Runs one script in a Lua state of its own, so that none sees the globals of another.

use moorline_sdk::Result;
use rilua::{Function, Lua, LuaApiMut, LuaError, StdLib, Val};
use serde_json::Value;

use crate::convert::Tables;
use crate::{goto, kube, os};

/// Scripts get no way to a file, or to code that is not theirs.
const PRELUDE: &str = r#"
local modules = {kube = kube, os = os, string = string, table = table, math = math}
kube, dofile, load, loadfile, loadstring, collectgarbage, string.dump = nil
function require(name)
  return modules[name] or error("there is no module '" .. tostring(name) .. "'", 2)
end
"#;

pub struct Script {
    /// For messages.
    pub name: String,
    pub source: String,
}

pub fn check(script: &Script) -> Result<()> {
    load(&mut Lua::new_empty(), script).map(drop)
}

/// Runs the script, and then the global function that it has defined.
pub fn call<const N: usize>(
    script: &Script,
    function: &str,
    arguments: &[&Value],
) -> Result<[Value; N]> {
    let mut lua = new_state()?;
    let chunk = load(&mut lua, script)?;
    lua.call_function(&chunk, &[]).map_err(explain)?;
    let Val::Function(defined) = lua.get_global_val(function) else {
        return Err(format!("{} must define the function {function}", script.name).into());
    };
    let mut tables = Tables::default();
    let arguments = arguments.iter().map(|it| tables.lua_of(lua.state_mut(), it));
    let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
    let results =
        lua.call_function(&Function::from_gc_ref(defined), &arguments).map_err(explain)?;
    let mut values = [const { Value::Null }; N];
    for (value, result) in values.iter_mut().zip(results) {
        *value = tables.json_of(lua.state_mut(), result)?;
    }
    Ok(values)
}

/// Runs a script that finds the object in the global `obj`, and returns its last result.
pub fn evaluate(script: &Script, object: &Value) -> Result<Value> {
    let mut lua = new_state()?;
    let mut tables = Tables::default();
    let object = tables.lua_of(lua.state_mut(), object)?;
    lua.set_global_val("obj", object)?;
    let chunk = load(&mut lua, script)?;
    let last = lua.call_function(&chunk, &[]).map_err(explain)?.pop();
    Ok(tables.json_of(lua.state_mut(), last.unwrap_or(Val::Nil))?)
}

fn new_state() -> Result<Lua> {
    let mut lua = Lua::new_with(StdLib::BASE | StdLib::STRING | StdLib::TABLE | StdLib::MATH)?;
    // The state lasts for one call, within the sandbox's limit on memory.
    lua.gc_stop();
    for (name, functions) in [("kube", &kube::FUNCTIONS[..]), ("os", &os::FUNCTIONS[..])] {
        let module = lua.create_table();
        functions.iter().try_for_each(|(name, it)| lua.table_set_function(&module, name, *it))?;
        lua.set_global_val(name, Val::Table(module.gc_ref()))?;
    }
    lua.exec(PRELUDE)?;
    Ok(lua)
}

fn load(lua: &mut Lua, Script { name, source }: &Script) -> Result<Function> {
    let source = goto::rewrite(source.trim_start_matches('\u{feff}'))
        .map_err(|why| format!("{name}: {why}"))?;
    // The space keeps it from being taken for compiled code.
    lua.load_bytes(format!(" {source}").as_bytes(), &format!("={name}")).map_err(explain)
}

fn explain(error: LuaError) -> moorline_sdk::Error {
    error.to_string().into()
}
