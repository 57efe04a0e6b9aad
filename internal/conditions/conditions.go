// Package conditions evaluates webhooks' CEL match conditions, with the API server's own library.
package conditions

import (
	"context"
	"regexp"
	"sync"

	"github.com/google/cel-go/common/types"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

// Match says whether a request meets a hook's conditions. A greater one is surer.
type Match int

// Matches.
const (
	No Match = iota
	// Maybe is for conditions that read more than a made-up request can tell.
	Maybe
	Yes
)

// Compiled is the conditions of one hook. The zero value has none. A nil member cannot be decided.
type Compiled []cel.ConditionEvaluator

// Compiler keeps what it has compiled. It is not safe for concurrent use.
type Compiler struct {
	upstream func() cel.ConditionCompiler
	known    map[string]cel.ConditionEvaluator
}

// NewCompiler returns one that costs nothing until some hook has conditions.
func NewCompiler() *Compiler {
	return &Compiler{known: map[string]cel.ConditionEvaluator{}, upstream: sync.OnceValue(func() cel.ConditionCompiler {
		return cel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	})}
}

// Compile returns the conditions, ready to evaluate.
func (c *Compiler) Compile(conditions []admissionregistrationv1.MatchCondition) (compiled Compiled) {
	const mostKnown = 2000
	if len(c.known) > mostKnown {
		clear(c.known)
	}
	for _, condition := range conditions {
		evaluator, known := c.known[condition.Expression]
		if !known && decidable(condition.Expression) {
			expression := matchconditions.MatchCondition(condition)
			evaluator = c.upstream().CompileCondition(
				[]cel.ExpressionAccessor{&expression}, cel.OptionalVariableDeclarations{}, environment.StoredExpressions)
			c.known[condition.Expression] = evaluator
		}
		compiled = append(compiled, evaluator)
	}
	return compiled
}

var (
	knownFields   = regexp.MustCompile(`\b(object|oldObject)\.(\??metadata\.\??(labels|namespace)|kind|apiVersion)\b`)
	unknownFields = regexp.MustCompile(`\b(object|oldObject|authorizer|request\.name)\b`)
)

// decidable reports whether an expression reads only what a made-up request has right:
// its resource, operation, user, namespace and labels.
func decidable(expression string) bool {
	return !unknownFields.MatchString(knownFields.ReplaceAllString(expression, ""))
}

// Match evaluates the conditions as the API server does: one that is false outweighs any error.
func (c Compiled) Match(request admission.Attributes) Match {
	versioned := &admission.VersionedAttributes{
		Attributes: request, VersionedKind: request.GetKind(),
		VersionedObject:    admission.NewLazyObject(request.GetObject()),
		VersionedOldObject: admission.NewLazyObject(request.GetOldObject()),
	}
	review := cel.CreateAdmissionRequest(request,
		metav1.GroupVersionResource(request.GetResource()), metav1.GroupVersionKind(request.GetKind()))
	match := Yes
	for _, evaluator := range c {
		if evaluator == nil {
			match = Maybe
			continue
		}
		results, _, err := evaluator.ForInput(context.Background(), versioned, review,
			cel.OptionalVariableBindings{}, nil, celconfig.RuntimeCELCostBudgetMatchConditions)
		switch {
		case err != nil, results[0].Error != nil:
			match = Maybe
		case results[0].EvalResult == types.False:
			return No
		}
	}
	return match
}
