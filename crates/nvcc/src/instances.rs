//! Finds the templates that `instances` names, and writes the C++ that makes the compiler instantiate them.
//!
//! That text is compiled as the main file, with the user's source included in front of it.

use super::Nvcc;
use super::survey::Survey;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::{join, nearest};
use cudagen_config::Instances;
use cudagen_config::arch::{Arch, Architectures, Features, Requirement};
use cudagen_config::plan::{Plan, quoting};
use cudagen_cpp::declarations::{self, Declaration, TemplateParameter, reach};
use std::collections::{BTreeMap, BTreeSet};

/// A kernel template's definition, in the first source that has it.
struct Template {
    source: usize,
    parameters: Vec<TemplateParameter>,
    architectures: BTreeSet<Arch>,
    is_overloaded: bool,
    /// The later sources that define it too, with the architectures for which they do.
    others: BTreeMap<usize, BTreeSet<Arch>>,
}

/// Gives each source the instances of the templates that it defines.
pub fn assign(nvcc: &Nvcc, plan: &mut Plan, wanted: &[Instances]) -> Result<()> {
    let wanted = Vec::from_iter(wanted.iter().filter(|table| !table.is_off));
    if wanted.is_empty() {
        return Ok(());
    }
    let templates = match templates(nvcc, plan) {
        Ok(templates) => templates,
        // The compilation reports the source's own error, after an editor has got its compile database.
        Err(source) => {
            plan.sources[source].instances = "#error nvcc could not search this source for `instances`\n".into();
            return Ok(());
        }
    };
    let all = plan.architectures.all().into_set();
    let mut instances = BTreeMap::<_, BTreeSet<Arch>>::new();
    let mut arguments_of = BTreeMap::<_, BTreeSet<&str>>::new();
    for table in wanted {
        let qualified = qualifying(table, &all)?;
        if qualified.is_empty() {
            let why = format_args!("its instances are left out, because no architecture meets their `requires`");
            nvcc.messages().explain(&table.template, why);
            continue;
        }
        let (name, template) = find(&templates, &table.template)?;
        let given = table.parameters.iter().flat_map(|(_, arguments)| arguments);
        arguments_of.entry(name).or_default().extend(given.map(String::as_str));
        for arguments in combinations(table, name, &template.parameters)? {
            let architectures = instances.entry((template.source, name, arguments)).or_default();
            architectures.extend(qualified.intersection(&template.architectures));
        }
    }
    refuse_disagreement(nvcc, plan, &templates, &arguments_of)?;
    for ((source, name, arguments), architectures) in instances {
        let source = &mut plan.sources[source];
        if !quoting::survives_nvcc(&source.path) {
            let summary = format!("nvcc cannot add instances to {}, because of its name", source.path);
            return Err(Error::new(ErrorKind::Input, summary).fix("rename it, leaving out commas and quotes"));
        }
        source.instances += &instantiation(name, &arguments, (architectures != all).then_some(&architectures));
    }
    Ok(())
}

/// An error is the index of a source that cannot be preprocessed.
fn templates(nvcc: &Nvcc, plan: &Plan) -> Result<BTreeMap<String, Template>, usize> {
    let architectures = plan.architectures.all();
    let views = (0..plan.sources.len()).flat_map(|source| architectures.iter().map(move |arch| (source, *arch)));
    let views = Vec::from_iter(views);
    let survey = |(source, arch): &(usize, Arch)| {
        let source = &plan.sources[*source];
        Survey { nvcc, path: &source.path, flags: &source.flags, arch: *arch }.read(&[], &"templates", |text| {
            let mut found: Vec<Declaration> = declarations::read(text, &|file| nvcc.is_system(file), false);
            found.retain(|declaration| declaration.defined_template().is_some());
            Ok(found)
        })
    };
    let mut templates = BTreeMap::new();
    for ((source, arch), found) in views.iter().zip(nvcc.executor.jobs.map(&views, |_| 0, survey)) {
        for declaration in found.map_err(|_| *source)? {
            let parameters = declaration.defined_template().unwrap_or_default().to_vec();
            let new = Template {
                source: *source,
                parameters,
                architectures: BTreeSet::new(),
                is_overloaded: false,
                others: BTreeMap::new(),
            };
            let template = templates.entry(declaration.name).or_insert(new);
            if template.source == *source {
                template.is_overloaded |= !template.architectures.insert(*arch);
            } else {
                template.others.entry(*source).or_default().insert(*arch);
            }
        }
    }
    Ok(templates)
}

/// An instance is made in one source only, so every source that defines its template must mean the same by it.
///
/// `arguments` holds the arguments of each template's instances.
fn refuse_disagreement(
    nvcc: &Nvcc,
    plan: &Plan,
    templates: &BTreeMap<String, Template>,
    arguments: &BTreeMap<&String, BTreeSet<&str>>,
) -> Result<()> {
    let shared = || arguments.keys().map(|name| (*name, &templates[*name])).filter(|(_, one)| !one.others.is_empty());
    let code = |name: &String| format!("{} {}", name.rsplit("::").next().unwrap_or(name), join(&arguments[name], " "));
    let codes = shared().map(|(name, _)| (name.clone(), code(name))).into_map();
    let mut views = BTreeSet::new();
    for (_, template) in shared() {
        for source in template.others.keys().chain([&template.source]) {
            views.extend(template.architectures.iter().map(|arch| (*source, *arch)));
        }
    }
    let views = Vec::from_iter(views);
    let survey = |(source, arch): &(usize, Arch)| {
        let source = &plan.sources[*source];
        let survey = Survey { nvcc, path: &source.path, flags: &source.flags, arch: *arch };
        survey.read(&[nvcc.keep_macros()], &codes, |text| Ok(reach::from(&codes, text, &|file| nvcc.is_system(file))))
    };
    let seen = views.iter().zip(Error::gather(nvcc.executor.jobs.map(&views, |_| 0, survey))?).into_map();
    for (name, template) in shared() {
        for (other, architectures) in &template.others {
            let difference = |arch: &Arch| {
                let [first, second] = [template.source, *other].map(|source| &seen[&(source, *arch)][name]);
                let differs = |(name, hash): &(&String, &String)| second.get(*name).is_some_and(|other| other != *hash);
                first.iter().find(differs).map(|(name, _)| format!("they define `{name}` differently"))
            };
            let is_lacking = !architectures.is_subset(&template.architectures);
            let lack = is_lacking.then(|| "they define it for different architectures".to_owned());
            if let Some(why) = lack.or_else(|| architectures.iter().find_map(difference)) {
                let [first, second] = [template.source, *other].map(|source| &plan.sources[source].path);
                let summary = format!("{first} and {second} disagree about `{name}` in `instances`: {why}");
                return Err(Error::new(ErrorKind::Config, summary).fix(
                    "give the sources the same definitions and macros, or instantiate it in the source that you mean, \
                     as in `template __global__ void scale<float>(float*);`",
                ));
            }
        }
    }
    Ok(())
}

/// Whether a build for these architectures makes none of a table's instances.
pub fn is_left_out(table: &Instances, architectures: &Architectures) -> bool {
    table.is_off || qualifying(table, &architectures.all().into_set()).is_ok_and(|found| found.is_empty())
}

fn qualifying(table: &Instances, all: &BTreeSet<Arch>) -> Result<BTreeSet<Arch>> {
    let Some(text) = &table.requires else { return Ok(all.clone()) };
    let requirement = Requirement::parse(text)?;
    let mut qualified = BTreeSet::new();
    for arch in all {
        match requirement.adapt(*arch) {
            Some(adapted) if adapted == *arch => _ = qualified.insert(*arch),
            Some(adapted) if !all.contains(&adapted) => {
                let summary =
                    format!("instances of `{}` require {adapted}, and it is built for {arch}", table.template);
                return Err(Error::new(ErrorKind::Architecture, summary)
                    .fix(format!("select {adapted}, or give the module `requires = \"{adapted}; >=50\"`")));
            }
            _ => {}
        }
    }
    Ok(qualified)
}

/// A template by its whole name, or else by the end of it.
fn find<'a>(templates: &'a BTreeMap<String, Template>, wanted: &str) -> Result<(&'a String, &'a Template)> {
    let ending = format!("::{wanted}");
    let found = match templates.get_key_value(wanted) {
        Some(exact) => vec![exact],
        None => templates.iter().filter(|(name, _)| name.ends_with(&ending)).collect(),
    };
    let error = |summary: String| Error::new(ErrorKind::Config, summary);
    match found[..] {
        [(name, template)] if template.is_overloaded => Err(error(format!("`{name}` in `instances` is overloaded"))
            .fix("instantiate it in its source, or give each template a name of its own")),
        [only] => Ok(only),
        [] => {
            let spelled = |(name, template): (&String, &Template)| format!("{name}<{}>", names(&template.parameters));
            let guess =
                nearest(wanted, templates.keys().map(String::as_str)).map(|name| format!("did you mean `{name}`?"));
            Err(error(format!("`{wanted}` in `instances` is no kernel template that the sources define"))
                .list("they define", templates.iter().map(spelled))
                .fix(guess.unwrap_or(
                    "name a `__global__` template; one behind `#if` may need `requires` or `required-features`".into(),
                )))
        }
        _ => Err(error(format!("`{wanted}` in `instances` fits several kernel templates"))
            .list("it fits", found.iter().map(|(name, _)| name))
            .fix("write the name with its namespace, in quotes")),
    }
}

fn names(parameters: &[TemplateParameter]) -> String {
    join(parameters.iter().map(|parameter| parameter.name.as_deref().unwrap_or("_")), ", ")
}

/// The argument list of each instance that a table asks for.
fn combinations(table: &Instances, template: &str, parameters: &[TemplateParameter]) -> Result<Vec<String>> {
    let error =
        |what: String| Error::new(ErrorKind::Config, what).detail(format!("its parameters are: {}", names(parameters)));
    let position = |name: &String| parameters.iter().position(|parameter| parameter.name.as_ref() == Some(name));
    let mut given = BTreeMap::new();
    for (name, arguments) in &table.parameters {
        let Some(index) = position(name) else {
            let guess = nearest(name, parameters.iter().filter_map(|parameter| parameter.name.as_deref()));
            return Err(error(format!("`instances` gives `{name}`, which is no parameter of `{template}`"))
                .fix(guess.map_or("use the template's own names".into(), |name| format!("did you mean `{name}`?"))));
        };
        given.insert(index, arguments);
    }
    let mut lists = vec![Vec::<&str>::new()];
    for (index, parameter) in parameters.iter().enumerate() {
        let is_optional = parameter.has_default || parameter.is_pack;
        match given.get(&index) {
            Some(arguments) => {
                let longer =
                    |list: &Vec<_>| Vec::from_iter(arguments.iter().map(|last| [&list[..], &[last.trim()]].concat()));
                lists = lists.iter().flat_map(longer).collect();
            }
            None if is_optional && given.range(index..).next().is_none() => break,
            None => {
                let name = parameter.name.as_deref().unwrap_or("_");
                return Err(error(format!("`instances` gives no value for `{name}` of `{template}`"))
                    .fix(format!("add `{name} = […]`; only the last parameters can be left to their defaults")));
            }
        }
    }
    Ok(lists.iter().map(|list| list.join(", ")).collect())
}

/// Taking a kernel's address instantiates it with no knowledge of its signature, also where the source does so too.
///
/// The line claims to be in a file that is named after the instance, so that any error about it names the instance.
fn instantiation(name: &str, arguments: &str, only_for: Option<&BTreeSet<Arch>>) -> String {
    let (scope, template) = name.rsplit_once("::").unwrap_or(("", name));
    let instance = format!("{name}<{arguments}>");
    let variable = format!("cudagen_instance_{}", &blake3::hash(instance.as_bytes()).to_hex()[..16]);
    let mut line = format!("extern void *const {variable} = (void *)&{template}< {arguments} >;");
    // The arguments are looked up in the template's own namespace.
    for namespace in scope.rsplit("::").filter(|namespace| !namespace.is_empty()) {
        line = format!("namespace {namespace} {{ {line} }}");
    }
    let text = format!("#line 1 \"<instance {instance}>\"\n{line}\n");
    let Some(architectures) = only_for else { return text };
    let condition = |arch: &Arch| {
        let number = arch.capability.number();
        match arch.features {
            Features::Plain => format!(" || __CUDA_ARCH__ == {number}0"),
            _ => format!(
                " || __CUDA_ARCH__ == {number}0 && (defined(__CUDA_ARCH_FEAT_SM{number}_ALL) || defined(__CUDA_ARCH_FAMILY_SPECIFIC__))"
            ),
        }
    };
    format!("#if 0{}\n{text}#endif\n", String::from_iter(architectures.iter().map(condition)))
}
