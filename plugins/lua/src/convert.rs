//! Turns JSON into Lua values and back.
//!
//! Lua has one kind of table, no null and only doubles. Each table is therefore remembered with the JSON that it came
//! from, which says whether it is a list when it is empty, which nulls it had, and the exact value of its numbers.

use std::collections::HashMap;

use rilua::vm::state::LuaState;
use rilua::{LuaResult, Table, Val, runtime_error};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 100;
/// A table may hold another many times over.
const MAX_VALUES: usize = 1_000_000;

#[derive(Default)]
pub struct Tables<'a> {
    /// By the table's place in the heap, which is never collected.
    origins: HashMap<u32, &'a Value>,
    values: usize,
}

impl<'a> Tables<'a> {
    pub fn lua_of(&mut self, state: &mut LuaState, value: &'a Value) -> LuaResult<Val> {
        let text =
            |state: &mut LuaState, text: &str| Val::Str(state.gc.intern_string(text.as_bytes()));
        let entries: Vec<_> = match value {
            Value::Null => return Ok(Val::Nil),
            Value::Bool(value) => return Ok(Val::Bool(*value)),
            Value::Number(number) => return Ok(Val::Num(number.as_f64().unwrap_or_default())),
            Value::String(value) => return Ok(text(state, value)),
            Value::Array(items) => {
                (1..).map(|index| Val::Num(f64::from(index))).zip(items).collect()
            }
            Value::Object(map) => {
                map.iter().map(|(key, inner)| (text(state, key), inner)).collect()
            }
        };
        let sizes = if value.is_array() { (entries.len(), 0) } else { (0, entries.len()) };
        let table = state.gc.alloc_table(rilua::vm::table::Table::with_sizes(sizes.0, sizes.1));
        for (key, inner) in entries.into_iter().filter(|(_, inner)| !inner.is_null()) {
            let inner = self.lua_of(state, inner)?;
            Table::from_gc_ref(table).raw_set(state, key, inner)?;
        }
        self.origins.insert(table.index(), value);
        Ok(Val::Table(table))
    }

    /// An empty table that the script has made is left out of a map, as in Karmada, and is otherwise `{}`.
    pub fn json_of(&mut self, state: &LuaState, value: Val) -> LuaResult<Value> {
        Ok(self.encode(state, value, None, 0)?.unwrap_or_else(|| Map::new().into()))
    }

    /// `was` is what the input had in its place. None for an empty table of unknown kind.
    fn encode(
        &mut self,
        state: &LuaState,
        value: Val,
        was: Option<&'a Value>,
        depth: usize,
    ) -> LuaResult<Option<Value>> {
        self.values += 1;
        if depth > MAX_DEPTH || self.values > MAX_VALUES {
            return Err(runtime_error(
                "a result is too large, or nested too deeply; does a table hold itself?",
            ));
        }
        Ok(Some(match value {
            Val::Nil => Value::Null,
            Val::Bool(value) => value.into(),
            Val::Num(number) => match was.filter(|was| was.as_f64() == Some(number)) {
                Some(was) => was.clone(),
                None if !number.is_finite() => {
                    return Err(runtime_error("a result has a number that is not finite"));
                }
                None if number.fract() == 0.0 && number.abs() < 2_f64.powi(63) => {
                    (number as i64).into()
                }
                None => number.into(),
            },
            Val::Str(_) => text_of(state, value).into(),
            Val::Table(_) => return self.encode_table(state, value, was, depth),
            other => {
                return Err(runtime_error(format!("a result cannot hold a {}", other.type_name())));
            }
        }))
    }

    fn encode_table(
        &mut self,
        state: &LuaState,
        table: Val,
        was: Option<&'a Value>,
        depth: usize,
    ) -> LuaResult<Option<Value>> {
        let origin = if let Val::Table(table) = table {
            self.origins.get(&table.index()).copied()
        } else {
            None
        };
        let entries = entries_of(state, table)?;
        let shape = origin.or(was.filter(|it| it.is_array() || it.is_object()));
        let index_of = |key: &Val| {
            key.as_number().filter(|it| it.fract() == 0.0 && *it >= 1.0).map(|it| it as usize)
        };
        let is_list = match entries.is_empty() {
            true if shape.is_none() => return Ok(None),
            true => shape.is_some_and(Value::is_array),
            false => entries.iter().all(|(key, _)| index_of(key).is_some()),
        };
        if is_list {
            let before = origin.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let mut length = entries.iter().filter_map(|(key, _)| index_of(key)).max().unwrap_or(0);
            length += before.iter().skip(length).take_while(|it| it.is_null()).count();
            if length > entries.len() + before.iter().filter(|it| it.is_null()).count() {
                return Err(runtime_error("a list in the result has a gap; use table.remove"));
            }
            let mut items = vec![Value::Null; length];
            for (index, inner) in
                entries.iter().filter_map(|(key, inner)| Some((index_of(key)? - 1, *inner)))
            {
                items[index] = self
                    .encode(state, inner, before.get(index), depth + 1)?
                    .unwrap_or_else(|| Map::new().into());
            }
            return Ok(Some(items.into()));
        }
        let nulls =
            origin.and_then(Value::as_object).into_iter().flatten().filter(|(_, it)| it.is_null());
        let mut map: Map<_, _> = nulls.map(|(key, _)| (key.clone(), Value::Null)).collect();
        for (key, inner) in entries {
            if !matches!(key, Val::Str(_)) {
                return Err(runtime_error(
                    "a table in the result has keys that are not all names, or all positions",
                ));
            }
            let key = text_of(state, key);
            let inner = self.encode(state, inner, shape.and_then(|it| it.get(&key)), depth + 1)?;
            map.extend(inner.map(|inner| (key, inner)));
        }
        Ok(Some(map.into()))
    }
}

fn entries_of(state: &LuaState, table: Val) -> LuaResult<Vec<(Val, Val)>> {
    let mut entries = Vec::<(Val, Val)>::new();
    let Val::Table(table) = table else { return Ok(entries) };
    let Some(table) = state.gc.tables.get(table) else { return Ok(entries) };
    while let Some(entry) =
        table.next(entries.last().map_or(Val::Nil, |it| it.0), &state.gc.string_arena)?
    {
        entries.push(entry);
    }
    Ok(entries)
}

fn text_of(state: &LuaState, value: Val) -> String {
    let Val::Str(text) = value else { return String::new() };
    let bytes = state.gc.string_arena.get(text).map(|it| it.data());
    String::from_utf8_lossy(bytes.unwrap_or_default()).into()
}

/// The arguments of a function that Lua has called.
pub fn arguments(state: &LuaState) -> LuaResult<Vec<Value>> {
    (state.base..state.top)
        .map(|index| Tables::default().json_of(state, state.stack_get(index)))
        .collect()
}

/// Returns one result from such a function.
pub fn give(state: &mut LuaState, result: &Value) -> LuaResult<u32> {
    let result = Tables::default().lua_of(state, result)?;
    state.push(result);
    Ok(1)
}
